/*
 * What viewers ask of a supervisor: a line of JSON each way. The supervisor also sends an empty
 * line whenever the run directory has changed, so that nobody has to poll it.
 *
 * The socket has an abstract name, which only one process can hold and which goes when that dies.
 * So it is the supervisor's lock as well, is never stale, and is never on NFS. Such a name has no
 * permissions, so each end checks that the other is the same user.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <sys/socket.h>
#include <sys/un.h>

enum request_type {
    REQUEST_KILL,
    REQUEST_RESTART,
    REQUEST_SIGNAL,
    REQUEST_QUIT,

    /* Logging in. These two get no reply: */
    REQUEST_LISTEN, /* `now` says whether this viewer can put questions to a person */
    REQUEST_ANSWER, /* `text` is the answer, or NULL */

    /*
     * From ssh to the supervisor, whose reply is the answer: `code` is the host, `signal` the pid
     * of that ssh, and `now` says that it only serves a jump. And from the supervisor to a viewer:
     * `now` says that the answer is secret, and no `text` withdraws the question.
     */
    REQUEST_ASK,
};

struct request {
    int type;
    const char *tasks; /* as -t takes them; NULL for the whole run */
    bool now;          /* kill with no grace */
    int code;          /* what a killed run exits with */
    int signal;
    const char *text;
};

struct reply {
    int code;           /* 0, or what to exit with */
    struct error error; /* with code 0, the answer to a REQUEST_ASK */
};

void request_encode(struct buf *out, const struct request *request);
bool request_decode(struct arena *arena, const char *line, struct request *request);
void reply_encode(struct buf *out, const struct reply *reply);
void reply_decode(const char *line, struct reply *reply);

/* Cuts the next whole line off `in`, or returns NULL. */
const char *control_take_line(struct buf *in);

socklen_t control_address(const char *run_id, struct sockaddr_un *address);
bool control_peer_is_us(int fd);

/* A supervisor finds its socket here, already listening. */
enum { CONTROL_LISTENER_FD = 3 };

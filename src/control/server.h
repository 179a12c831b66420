/* The supervisor's end. It never waits for a viewer, however slow or stopped that is. */
#pragma once

#include "control/request.h"

#include <uv.h>

struct control_server {
    void (*serve)(void *owner, const struct request *request, struct reply *reply);
    void *owner;

    int listener;
    uv_poll_t poll;
    struct viewer *viewers;
};

bool control_is_listener(int fd);

/* `serve` and `owner` must be set. */
void control_server_start(struct control_server *server, uv_loop_t *loop, int listener);

/* Takes in whatever is waiting, without the loop. */
void control_server_drain(struct control_server *server);

/* Sends the replies that are due, and wakes every viewer. Call it once the run directory is
 * written. */
void control_server_wake(struct control_server *server);

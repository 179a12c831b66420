/*
 * Host keys, checked against known_hosts. libssh2's own reader is not used: it ignores @revoked,
 * wildcards and letter case, loses two-letter names, and gives up at the first odd line.
 */
#pragma once

#include "base/error.h"
#include "link/sshdata.h"

struct known_key {
    struct bytes key;
    const char *origin; /* file:line */
    bool revoked, authority;
    bool portless; /* recorded for port 22, so it can vouch for another port but not against it */
};

/* What is on record for one host. */
struct hostkeys {
    const char *name; /* host, or [host]:port */
    VEC(struct known_key) keys;
};

enum hostkey_verdict {
    HOSTKEY_KNOWN,
    HOSTKEY_UNKNOWN,
    HOSTKEY_CHANGED,
    HOSTKEY_REVOKED,
    HOSTKEY_UNCHECKABLE
};

/* Reads the user's and the system's files. */
void hostkeys_load(struct arena *arena, struct hostkeys *known, const char *hostname, int port);
void hostkeys_parse(struct arena *arena, struct hostkeys *known, struct bytes text,
                    const char *path);

/* The key types to ask the server for, with those on record first. */
const char *hostkeys_preference(struct arena *arena, const struct hostkeys *known);

/* Unless the key is known, `why` says what is wrong and what to do. */
enum hostkey_verdict hostkeys_judge(struct arena *arena, const struct hostkeys *known,
                                    struct bytes key, struct error *why);

bool hostkeys_record(struct arena *arena, const struct hostkeys *known, struct bytes key,
                     struct error *err);

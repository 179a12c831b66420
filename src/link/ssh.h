/* A link over one libssh2 channel. */
#pragma once

#include "link/link.h"

/* The strings must outlast the link. */
struct ssh_target {
    const char *hostname, *user;
    const char *identity; /* may be NULL */
    int port;
    bool accept_unknown_key, accept_changed_key;
};

struct link *ssh_link_open(const struct link_request *request, const struct ssh_target *target);

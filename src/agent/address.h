/* The address at which other hosts reach this one. No name is ever looked up. */
#pragma once

#include "base/error.h"

struct address {
    const char *text;
    const char *interface; /* the one that has it, or NULL */
};

/*
 * That of `interface` if one is named; else the one that SSH arrived on, unless that is loopback;
 * else that of the default route; else any other; else loopback.
 */
bool address_choose(struct arena *arena, const char *interface, struct address *address,
                    struct error *err);

/* Whether /etc/hosts gives this host's own name a loopback address, as Debian's installer does. */
bool address_name_is_loopback(struct arena *arena);

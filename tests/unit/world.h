/* Hosts as the supervisor's machine meets them: agents, tasks and links, with no I/O. */
#pragma once

#include "supervisor/machine.h"

enum { WORLD_HOSTS = 5 };

struct life {
    int host, task, attempt;
    struct wire_report report;
    bool alive, stopping, unkillable;
    bool on_record; /* in the host's files */
    bool followed;
};

typedef VEC(struct message) mail;

struct node {
    bool cut, finishing;
    int boots;
    enum { WIRE_IDLE, WIRE_DIALLED, WIRE_OPEN, WIRE_BROKEN } wire;
    mail to_agent, to_supervisor;
};

struct world {
    struct arena *arena;
    int64_t now;
    struct node nodes[WORLD_HOSTS];
    VEC(struct life) lives;
    bool checks_fail;
    const char *broken_promise;
};

void world_order(struct world *world, const struct state *state, const struct order *order);

/* Moves one thing along on the host's link. Returns whether the machine was told anything. */
bool world_deliver(struct world *world, int host, struct machine *machine);

void world_end_life(struct world *world, struct life *life, int ending, int code);

/* Stopped tasks die, and finishing agents leave. */
void world_settle(struct world *world, int host);
void world_break_link(struct world *world, int host);
void world_reboot(struct world *world, int host, bool keeps_files);

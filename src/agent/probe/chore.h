/* Questions that take a while. A child answers each, so that output and pings keep flowing. */
#pragma once

#include "agent/attempt.h"

struct chore {
    int type, task;
    pid_t pid;
    int fd;
    struct inbox answer;
};
typedef VEC(struct chore) chores;

/* For a MSG_SAMPLE or MSG_STACK, unless the same is already being answered. */
void chores_start(chores *all, const struct attempts *attempts, const struct message *question);

/* Call when its `fd` is readable, and then chores_prune. `out` may be NULL. */
void chore_hear(struct chore *chore, struct buf *out);
void chores_prune(chores *all);
void chores_abandon(chores *all);

/* The shell command of `exec`. What it leaves running on purpose stays, unless it is stopped. */
#pragma once

#include "agent/reaper.h"
#include "wire/message.h"

#include <poll.h>

struct command {
    pid_t pid; /* 0 unless it is under way */
    int outputs[2];
    int64_t grace, deadline;
    int64_t linger; /* when, with the shell gone, its output is no longer waited for */
    struct reaper reaper;
    struct wire_report report;
};

/* Output goes to `out` as MSG_OUTPUT, whose `task` is 1 or 2; then come MSG_REPORT and MSG_DONE. */
void command_start(struct command *command, const struct wire_launch *order, struct buf *out);
void command_stop(struct command *command, int ending, int64_t grace);

/* When command_step is due, if no output or signal comes. */
int64_t command_wake(const struct command *command);
void command_step(struct command *command, bool may_read, struct buf *out);

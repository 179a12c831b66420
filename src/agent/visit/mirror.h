/* Passes on what another agent holds, by reading its files. That agent is never disturbed. */
#pragma once

#include "agent/attempt.h"

struct mirror {
    int dir;
    bool open, behind;
    struct attempts attempts;
    int events;
    int64_t events_sent;
};

void mirror_open(struct mirror *mirror, const char *dir);

/* Adds the events, reports and output that are new; and a MSG_DONE once the run has left. */
void mirror_step(struct mirror *mirror, struct buf *out);

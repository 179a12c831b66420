/*
 * Makes this machine the supervisor of a run. The events are put in place as a new file, so a
 * supervisor that shares the directory writes on into one that nobody reads; and the epoch jumps,
 * so the agents refuse it.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/*
 * `record`, if not NULL, has events to use in place of the directory's own, whose logs then lag
 * behind. `epoch` is the latest that any agent is known to have served.
 */
bool takeover(const char *path, const struct buf *record, int epoch, struct error *err);

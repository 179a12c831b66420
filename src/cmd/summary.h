/* What --json prints of a run, and of processes. */
#pragma once

#include "store/json.h"
#include "store/rundir.h"
#include "visit/roll.h"

json_t *summary_json(const struct rundir *dir);

/* -1 while it is live, or if none can be known. */
int summary_exit_code(const struct state *state);

/* Those that are shown, or only those that are doomed. */
json_t *summary_processes(const struct roll *roll, bool doomed);

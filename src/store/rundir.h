/* One run's directory, opened for reading. */
#pragma once

#include "base/buf.h"
#include "model/state.h"

#define RUNDIR_PLAN "run.json"
#define RUNDIR_EVENTS "events.jsonl"

struct rundir {
    const char *path, *events_path;
    struct run run;
    struct state state;
    int events;
    int64_t events_read;

    /* If set, sees each event once it has been applied. */
    void (*observe)(void *context, const struct event *event);
    void *context;
};

/* Reads the plan; rundir_refresh reads the events. NULL on failure. */
struct rundir *rundir_open(const char *path, struct error *err);

/* The same from what an agent has kept, with no path and nothing to refresh. */
struct rundir *rundir_recall(const struct buf *plan, const struct buf *events, struct error *err);

/* Applies the events that are new, and returns whether there were any. */
bool rundir_refresh(struct rundir *dir);
void rundir_close(struct rundir *dir);

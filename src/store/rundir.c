#include "store/rundir.h"

#include "base/file.h"
#include "store/journal.h"
#include "store/runfile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

struct rundir *rundir_open(const char *path, struct error *err)
{
    struct rundir *dir = xalloc(sizeof *dir);
    struct arena *arena = &dir->run.arena;
    const char *events = arena_printf(arena, "%s/" RUNDIR_EVENTS, path);
    dir->path = arena_strdup(arena, path);
    dir->events = open(events, O_RDONLY | O_CLOEXEC);
    if ((dir->events >= 0 || fail(err, "%s: %s", events, strerror(errno))) &&
        runfile_load(&dir->run, arena_printf(arena, "%s/" RUNDIR_PLAN, path), err)) {
        state_init(&dir->state, &dir->run);
        return dir;
    }
    rundir_close(dir);
    return NULL;
}

static void take_event(void *context, const struct event *event)
{
    struct rundir *dir = context;
    if (state_apply(&dir->state, event) && dir->observe)
        dir->observe(dir->context, event);
}

bool rundir_refresh(struct rundir *dir)
{
    return journal_read(dir->events, &dir->events_read, take_event, dir) > 0;
}

void rundir_close(struct rundir *dir)
{
    if (!dir)
        return;
    fd_close(&dir->events);
    state_free(&dir->state);
    arena_free(&dir->run.arena);
    free(dir);
}

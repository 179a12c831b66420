#include "store/home.h"

#include "base/file.h"
#include "base/text.h"
#include "store/rundir.h"
#include "store/runfile.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include <sys/stat.h>
#include <unistd.h>

const char *home_path(struct arena *arena)
{
    const char *stated = getenv("RANKMUX_HOME"), *state = getenv("XDG_STATE_HOME");
    char cwd[PATH_MAX];
    const char *path = "~/.local/state/rankmux";
    if (stated && *stated)
        path = stated;
    else if (state && *state == '/')
        path = arena_printf(arena, "%s/rankmux", state);
    return path_resolve(arena, getcwd(cwd, sizeof cwd) ? cwd : "/", path);
}

const char *home_run_path(struct arena *arena, const char *name)
{
    return arena_printf(arena, "%s/runs/%s", home_path(arena), name);
}

static bool make(const char *path, struct error *err)
{
    return dir_make(path) || fail(err, "cannot make %s: %s", path, strerror(errno));
}

/*
 * mkdir settles who gets a number. The count beside it only makes sure that the number of a removed
 * run is not given out again, since results may be filed under it.
 */
static const char *claim_name(struct run *run, struct error *err)
{
    struct arena *arena = &run->arena;
    const char *counts = arena_printf(arena, "%s/counts", home_path(arena));
    const char *counter = arena_printf(arena, "%s/%s", counts, run->experiment.name);
    if (!make(counts, err) || !make(home_run_path(arena, ""), err)) {
        error_set(err, "%s; set RANKMUX_HOME to a directory of yours", err->text);
        return NULL;
    }
    struct buf last = {0};
    int64_t number;
    if (!file_read(counter, 64, &last) || !number_parse(buf_text(&last), 0, INT32_MAX, &number))
        number = 0;
    buf_free(&last);
    for (;;) {
        const char *count = arena_printf(arena, "%" PRId64, ++number);
        run->name = arena_printf(arena, "%s.%s", run->experiment.name, count);
        const char *path = home_run_path(arena, run->name);
        if (mkdir(path, 0700) == 0) {
            file_replace(counter, count, strlen(count));
            return path;
        }
        if (errno != EEXIST) {
            error_set(err, "cannot make %s: %s", path, strerror(errno));
            return NULL;
        }
    }
}

static bool make_log_dir(struct run *run, const char *path, struct error *err)
{
    const char *logs = arena_printf(&run->arena, "%s/logs", path),
               *elsewhere = run->experiment.log_dir;
    if (!elsewhere)
        return make(logs, err);
    if (!make(elsewhere, err))
        return false;
    const char *target = arena_printf(&run->arena, "%s/%s", elsewhere, run->name);
    bool made = mkdir(target, 0777) == 0;
    if (!made && errno == EEXIST) { /* a run of the same name, from another home */
        target = arena_printf(&run->arena, "%s-%s", target, run->id);
        made = mkdir(target, 0777) == 0;
    }
    return (made && symlink(target, logs) == 0) ||
           fail(err, "cannot make %s: %s", target, strerror(errno));
}

static void identify(struct run *run)
{
    run->id = arena_printf(&run->arena, "%016" PRIx64, run_random());
    run->machine = this_machine();
    run->created = clock_wall();
}

const char *home_fill_run(struct run *run, const char *path, struct error *err)
{
    const char *events = arena_printf(&run->arena, "%s/" RUNDIR_EVENTS, path);
    /* The plan comes last: without it a directory is not a run. */
    if (make_log_dir(run, path, err) &&
        (file_replace(events, "", 0) || fail(err, "%s: %s", events, strerror(errno))) &&
        runfile_save(run, arena_printf(&run->arena, "%s/" RUNDIR_PLAN, path), err))
        return path;
    dir_remove(path);
    return NULL;
}

const char *home_create_run(struct run *run, struct error *err)
{
    identify(run);
    const char *path = claim_name(run, err);
    return path ? home_fill_run(run, path, err) : NULL;
}

const char *home_import_run(struct run *run, struct error *err)
{
    const char *path = home_run_path(&run->arena, run->name);
    if (!make(home_run_path(&run->arena, ""), err))
        return NULL;
    if (mkdir(path, 0700) != 0) {
        run->first_name = run->first_name ? run->first_name : run->name;
        path = claim_name(run, err);
    }
    return path ? home_fill_run(run, path, err) : NULL;
}

const char *home_create_survey(struct run *run, struct error *err)
{
    identify(run);
    run->name = arena_printf(&run->arena, "%s.0", run->experiment.name);
    const char *path = arena_printf(&run->arena, "%s/surveys/%s", home_path(&run->arena), run->id);
    return make(path, err) ? home_fill_run(run, path, err) : NULL;
}

struct dated {
    const char *name;
    struct timespec time;
};

static int newest_first(const void *left, const void *right)
{
    const struct dated *a = left, *b = right;
    if (a->time.tv_sec != b->time.tv_sec)
        return a->time.tv_sec < b->time.tv_sec ? 1 : -1;
    if (a->time.tv_nsec != b->time.tv_nsec)
        return a->time.tv_nsec < b->time.tv_nsec ? 1 : -1;
    return strverscmp(b->name, a->name);
}

strings home_list_runs(struct arena *arena)
{
    const char *runs = home_run_path(arena, "");
    strings names = dir_list(arena, runs);
    VEC(struct dated) found = {0};
    vec_each(name, &names) {
        struct stat plan;
        if (stat(arena_printf(arena, "%s%s/" RUNDIR_PLAN, runs, *name), &plan) == 0)
            vec_push(arena, &found, (struct dated){*name, plan.st_mtim});
    }
    if (found.len)
        qsort(found.at, (size_t)found.len, sizeof *found.at, newest_first);
    strings sorted = {0};
    vec_each(run, &found)
        vec_push(arena, &sorted, run->name);
    return sorted;
}

void home_each_run(void (*take)(void *context, const struct rundir *dir), void *context)
{
    struct arena arena = {0};
    strings names = home_list_runs(&arena);
    vec_each(name, &names) {
        struct error unused;
        struct rundir *dir = rundir_open(home_run_path(&arena, *name), &unused);
        if (dir) {
            rundir_refresh(dir);
            take(context, dir);
        }
        rundir_close(dir);
    }
    arena_free(&arena);
}

const char *home_find_run(struct arena *arena, const char *name, struct error *err)
{
    const char *plan = arena_printf(arena, "%s/" RUNDIR_PLAN, home_run_path(arena, name));
    if (text_only(name, LETTERS DIGITS "_-.") && name[0] != '.' && access(plan, F_OK) == 0)
        return name;
    strings runs = home_list_runs(arena);
    struct speller speller = {name};
    const char *newest = NULL;
    vec_each(run, &runs) {
        const char *stem = arena_copy(arena, *run, strcspn(*run, "."));
        if (strcmp(stem, name) == 0 && (!newest || strverscmp(*run, newest) > 0))
            newest = *run;
        speller_offer(&speller, strchr(name, '.') ? *run : stem);
    }
    if (!newest && speller.best)
        error_set(err, "there is no run '%.80s'; did you mean '%s'?", name, speller.best);
    else if (!newest)
        error_set(err, "there is no run '%.80s'; rankmux ls lists them%s", name,
                  strchr(name, '.') || *name == '@' ? ", and tasks go after -t" : "");
    return newest;
}

bool home_remove_run(const char *path, struct error *err)
{
    enum { TRIES = 20, PAUSE_MS = 50 };
    char *plan = xprintf("%s/" RUNDIR_PLAN, path);
    bool ok = dir_remove(plan);
    /* NFS cannot remove a file that is open, and the supervisor may be in the act of exiting. */
    for (int tries = 1; ok && !dir_remove(path); tries++) {
        ok = (errno == EBUSY || errno == ENOTEMPTY) && tries < TRIES;
        poll(NULL, 0, ok ? PAUSE_MS : 0);
    }
    if (!ok)
        error_set(err, "cannot remove %s: %s", path, strerror(errno));
    free(plan);
    return ok;
}

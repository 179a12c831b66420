#include "cmd/attend.h"
#include "cmd/clean.h"
#include "cmd/input.h"
#include "cmd/say.h"
#include "cmd/survey.h"
#include "plan/plan.h"
#include "store/home.h"
#include "ui/ui.h"

#include <string.h>
#include <unistd.h>

static int attend(struct args *args, struct watch *watch)
{
    struct error why_not;
    watch_offer_prompts(watch);
    if (args_value(args, "detach"))
        return attend_until_started(watch);
    if (!args_value(args, "follow")) {
        if (ui_possible(&why_not))
            return attend_in_panes(watch);
        if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
            say("no panes: %s", why_not.text);
    }
    say("%s: %s", watch->dir->run.name, input_extent(&args->arena, &watch->dir->run));
    return attend_in_lines(watch);
}

/* Only where there are tasks: a spare host need not be up. */
static int clean_first(struct run *run)
{
    struct experiment used = run->experiment;
    bool *taken = arena_alloc(&run->arena, (size_t)used.hosts.len);
    memset(&used.hosts, 0, sizeof used.hosts);
    vec_each(task, &run->tasks) {
        if (!taken[task->host])
            vec_push(&run->arena, &used.hosts, run->experiment.hosts.at[task->host]);
        taken[task->host] = true;
    }
    return clean_hosts(&used, &(struct cleaning){used.clean, .yes = true, .aside = true});
}

static int start(struct args *args, struct run *run)
{
    struct error err;
    if (input_counts_gpus(run)) {
        int code = survey_gpus(run);
        if (code)
            return code;
        if (!plan_make(run, &err))
            return complain(EXIT_USAGE, &err);
    }
    const char *path = home_create_run(run, &err);
    if (!path)
        return complain(EXIT_CANNOT, &err);
    struct watch watch;
    int code = watch_open_path(&watch, path);
    if (code == 0)
        code = attend(args, &watch);
    watch_close(&watch);
    return code;
}

static int run_run(struct args *args)
{
    if (args_value(args, "detach") && args_value(args, "follow")) {
        say("--detach leaves at once and --follow stays; choose one");
        return EXIT_USAGE;
    }
    struct run run = {0};
    int code = input_plan(args, &run);
    if (code == 0 && run.experiment.clean)
        code = clean_first(&run);
    if (code == 0)
        code = start(args, &run);
    arena_free(&run.arena);
    return code;
}

static const struct flag flags[] = {
    {"detach", 'd', NULL, "print the run's name once it has started, and leave"},
    {"follow", 'f', NULL, "print lines instead of opening the panes"},
    FLAG_ENV,
    FLAG_SET,
    {0},
};

const struct verb verb_run = {
    "run", INPUT_USAGE, "start an experiment, and watch it", flags, 1, TAKES_EXPERIMENT, run_run};

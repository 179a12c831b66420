#include "cmd/summary.h"

#include "base/clock.h"
#include "insight/words.h"
#include "store/log.h"

static json_t *time_json(int64_t time)
{
    return time ? json_integer(time / SECOND) : json_null();
}

static json_t *task_json(struct arena *arena, const struct rundir *dir, int index)
{
    const struct run *run = &dir->run;
    const struct task *planned = &run->tasks.at[index];
    const struct task_state *task = &dir->state.tasks[index];
    enum status status = state_task_status(&dir->state, index);
    bool exited = task->phase >= PHASE_EXITED && status != STATUS_STARTING;
    return json_pack("{ss ss so ss ss so si so so s{} sI}", "id", planned->name, "role",
                     run_role(run, index)->name, "rank", json_at_least(planned->rank, 0), "host",
                     run->experiment.hosts.at[task->host].name, "state", status_names[status],
                     "pid", json_at_least(task->pid, 1), "attempt", GREATER(task->attempt, 0),
                     "exit_code", json_at_least(exited ? task->code : -1, 0), "log",
                     json_shown(log_path(arena, dir->path, planned->name)), "metrics", "lost_bytes",
                     (json_int_t)task->lost_bytes);
}

json_t *summary_json(const struct rundir *dir)
{
    const struct state *state = &dir->state;
    const struct run *run = &dir->run;
    struct arena arena = {0};
    json_t *hosts = json_array(), *tasks = json_array();
    for (int i = 0; i < run->experiment.hosts.len; i++) {
        const struct host_state *host = &state->hosts[i];
        if (host->tasks || host->retired)
            json_array_append_new(
                hosts, json_pack("{ss ss so so so so}", "name", run->experiment.hosts.at[i].name,
                                 "state", host_status_names[host->status], "address",
                                 json_shown(state_address(state, i)), "detail",
                                 json_shown(host->detail), "client", json_shown(host->client),
                                 "client_reason", json_shown(host->client_reason)));
    }
    for (int i = 0; i < run->tasks.len; i++)
        json_array_append_new(tasks, task_json(&arena, dir, i));
    json_t *summary =
        json_pack("{ss ss so si so so so so so so so}", "run", run->name, "state",
                  status_names[state_status(state)], "exit_code",
                  json_at_least(state->ended ? state->outcome.code : -1, 0), "restarts",
                  state->restarts, "dir", json_shown(dir->path), "supervisor_pid",
                  json_at_least(state_at_rest(state) ? 0 : state->supervisor_pid, 1), "created",
                  time_json(run->created), "ended", time_json(state->ended ? state->finished : 0),
                  "cause", json_shown(state->goal == GOAL_RUN ? NULL : words_cause(&arena, state)),
                  "hosts", hosts, "tasks", tasks);
    arena_free(&arena);
    return summary;
}

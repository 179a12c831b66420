/* When all ranks fall silent their stacks are taken unasked, in case one keeps the others waiting.
 */
#include "insight/alerts.h"
#include "insight/stacks.h"
#include "ui/screen.h"

#include <stdlib.h>

enum { FIRST_LOOK_MS = 10000 };

/* When any last printed; 0 unless several ranks run, all within reach and none at a prompt. */
static int64_t last_output(const struct screen *screen)
{
    const struct state *state = screen->state;
    int64_t last = 0;
    int ranks = 0;
    for (int task = 0; task < state->run->tasks.len; task++) {
        if (state->run->tasks.at[task].rank < 0 || state->tasks[task].phase != PHASE_RUNNING)
            continue;
        if (screen->gauges.alerts[task] == ALERT_PROMPT || task_out_of_reach(state, task))
            return 0;
        last = GREATER(
            last, GREATER(screen->gauges.vitals[task].last_output, state->tasks[task].started));
        ranks++;
    }
    return ranks > 1 && state->goal == GOAL_RUN ? last : 0;
}

static void judge(struct screen *screen)
{
    const struct run *run = &screen->dir->run;
    struct hush *hush = &screen->hush;
    struct arena arena = {0};
    const char **stacks = stacks_taken(&arena, screen->state, hush->asked);
    bool complete = true;
    for (int task = 0; task < run->tasks.len; task++)
        complete &= stacks[task] || screen->state->tasks[task].phase != PHASE_RUNNING;
    if (complete) {
        int odd = stacks_odd_one(&arena, run, stacks);
        if (odd >= 0 && !hush->finding && !screen->zoomed && !screen->typing.into &&
            !screen->query.text[0] && !screen->windows[screen_task(screen)].whole.scrolled)
            focus_task(screen, odd);
        hush->odd = odd;
        replace_string(
            &hush->finding,
            odd < 0 ? NULL
                    : arena_printf(&arena, "%s on %s %s", run->tasks.at[odd].name,
                                   run->experiment.hosts.at[screen->state->tasks[odd].host].name,
                                   stacks_contrast(&arena, run, stacks, odd)));
        hush->asked = 0;
    }
    arena_free(&arena);
}

void hush_step(struct screen *screen)
{
    struct hush *hush = &screen->hush;
    int64_t since = last_output(screen), now = clock_wall();
    if (since != hush->since) {
        free(hush->finding);
        *hush = (struct hush){since, since + FIRST_LOOK_MS};
    }
    if (hush->asked)
        judge(screen);
    if (!since || now < hush->next_look || screen->read_only ||
        !screen->dir->run.experiment.stacks || screen->control->request.len)
        return;
    hush->asked = now - SECOND; /* by the supervisor's clock, which never steps */
    hush->next_look = now + LESSER(now - since, 10 * MINUTE);
    control_ask(screen->control, &(struct request){.type = REQUEST_STACKS});
}

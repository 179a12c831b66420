#include "digest/diagnosis.h"

#include "base/clock.h"
#include "base/embed.h"
#include "insight/blame.h"
#include "insight/printer.h"
#include "insight/why.h"
#include "insight/words.h"
#include "store/log.h"

EMBED(known_errors, SHARE_PATH "/signatures");

enum { TAIL_BYTES = 64 << 10, TAIL_LINES = 250, LONGEST_LINE = 1000 };

struct listener {
    struct arena *arena;
    timed_lines lines;
    int64_t time;
};

static void take_line(void *context, const char *line, size_t len)
{
    struct listener *listener = context;
    size_t kept = LESSER(len, LONGEST_LINE);
    while (kept < len && kept && (line[kept] & 0xc0) == 0x80)
        kept--;
    vec_push(listener->arena, &listener->lines,
             (struct timed_line){listener->time, arena_copy(listener->arena, line, kept)});
}

static timed_lines read_last_lines(struct arena *arena, const struct rundir *dir, int task)
{
    struct listener listener = {arena};
    struct printer printer = {.print = take_line, .context = &listener};
    struct log log;
    struct log_cursor cursor;
    struct mark begin;
    int attempt = dir->state.tasks[task].attempt;
    log_init(&log, dir->path, dir->run.tasks.at[task].name);
    int64_t size = log_size(&log);
    if (attempt >= 0 && log_read_mark(&log, log_find_mark(&log, 0, attempt), &begin)) {
        log_seek(&cursor, &log,
                 log_lines_back(&log, GREATER(begin.position, size - TAIL_BYTES), size, TAIL_LINES),
                 attempt);
        for (struct log_piece piece;
             cursor.position < size && log_next(&cursor, TAIL_BYTES, &piece);) {
            listener.time = piece.mark.time;
            if (piece.len)
                printer_feed(&printer, piece.bytes, piece.len);
        }
    }
    printer_finish(&printer);
    log_free(&log);
    return listener.lines;
}

bool diagnosis_possible(const struct state *state)
{
    const struct outcome *outcome = &state->outcome;
    if (state->goal != GOAL_RUN)
        return outcome->reason == REASON_STALL ||
               (outcome->task >= 0 && outcome->reason != REASON_TIME_LIMIT &&
                outcome->reason != REASON_START);
    for (int i = 0; i < state->run->tasks.len; i++)
        if (task_failed(&state->tasks[i]) && !state->tasks[i].dropped &&
            state->tasks[i].round == state->round)
            return true;
    return false;
}

struct event diagnosis_make(struct arena *arena, const struct rundir *dir)
{
    struct signatures signatures = {0};
    struct testimony *testimonies =
        arena_alloc(arena, (size_t)dir->run.tasks.len * sizeof *testimonies);
    signatures_parse(&signatures, known_errors, EMBEDDED_SIZE(known_errors), &(struct error){0});
    for (int i = 0; i < dir->run.tasks.len; i++) {
        const struct task_state *task = &dir->state.tasks[i];
        timed_lines lines = read_last_lines(arena, dir, i);
        /* What it says on being stopped is our doing. */
        testimonies[i] =
            testimony_read(arena, &signatures, &lines,
                           task->stop && !task_failed(task) ? task->stop_ordered : NEVER);
    }
    struct event blame = blame_find(arena, &dir->state, testimonies, &signatures);
    blame.hint = arena_strdup(arena, blame.hint);
    signatures_free(&signatures);
    return blame;
}

struct event diagnosis_latest(struct arena *arena, const struct rundir *dir)
{
    const struct state *state = &dir->state;
    const struct outcome *outcome = &state->outcome;
    if (state->blamed)
        return state->blame;
    if (diagnosis_possible(state))
        return diagnosis_make(arena, dir);
    if (state->goal != GOAL_RUN && outcome->reason)
        return (struct event){EVENT_BLAME, outcome->task,
                              outcome->task < 0 ? outcome->host : state->tasks[outcome->task].host,
                              .reason = outcome->reason, .code = outcome->code};
    return state->blame_round ? state->blame : RUN_EVENT(EVENT_UNKNOWN, .code = 0);
}

const char *diagnosis_words(struct arena *arena, const struct rundir *dir)
{
    const struct state *state = &dir->state;
    struct event blame = diagnosis_latest(arena, dir);
    const char *heading = state->ended ? words_outcome(arena, state)
                                       : arena_printf(arena, "%s is %s", dir->run.name,
                                                      status_names[state_status(state)]);
    if (blame.type != EVENT_BLAME)
        return arena_printf(arena, "%s; no task has failed", heading);
    if (!state->ended || (!state->blamed && (blame.detail || blame.time)))
        heading = arena_printf(
            arena, "%s\n%s: %s", heading,
            blame.time ? arena_printf(arena, "at %s", time_local(blame.time, "%F %T").text)
                       : "so far",
            blame.detail || blame.reason == REASON_STALL ? words_blame(arena, state, &blame)
                                                         : words_cause(arena, state));
    const char *details = why_details(arena, &dir->run, &blame, WHY_IN_FULL);
    return *details ? arena_printf(arena, "%s\n\n%s", heading, details) : heading;
}

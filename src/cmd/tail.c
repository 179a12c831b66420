#include "cmd/tail.h"

#include "base/text.h"
#include "cmd/say.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FLUSH_AT = 65536, BYTES_PER_CALL = 4 << 20 };

struct source {
    struct tail *tail;
    int task, attempt;
    struct log log;
    struct log_cursor cursor;
    struct printer printer;
    char *label;
    int64_t next_time, time, limit;
    int64_t skip; /* lines that come before those of --tail */
};

static void flush(struct tail *tail)
{
    const struct tail_options *options = &tail->options;
    while (tail->out.len && !tail->error && !tail->discarding) {
        ssize_t put = write(STDOUT_FILENO, tail->out.data, tail->out.len);
        if (put >= 0)
            buf_consume(&tail->out, (size_t)put);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, -1);
        else if (errno != EINTR)
            tail->error = errno;
        if (tail->out.len && options->interrupted)
            tail->discarding = !options->interrupted(options->context);
    }
    buf_truncate(&tail->out, 0);
}

static void print_task_line(void *context, const char *line, size_t len)
{
    struct source *source = context;
    struct buf *out = &source->tail->out;
    if (source->skip) {
        source->skip--;
        return;
    }
    if (source->tail->options.timestamps)
        buf_printf(out, "%s.%03d ", time_local(source->time, "%F %T").text,
                   (int)(source->time % SECOND));
    buf_puts(out, source->label);
    buf_add(out, line, len);
    buf_putc(out, '\n');
    if (out->len >= FLUSH_AT)
        flush(source->tail);
}

static void count_line(void *count, const char *line, size_t len)
{
    (void)line, (void)len;
    ++*(int64_t *)count;
}

static int64_t count_printed(struct source *source, int64_t start, int64_t end)
{
    int64_t count = 0;
    struct printer printer = {
        .exact = source->printer.exact, .print = count_line, .context = &count};
    struct log_piece piece;
    log_seek(&source->cursor, &source->log, start, source->tail->options.attempt);
    while (source->cursor.position < end &&
           log_next(&source->cursor, (size_t)(end - source->cursor.position), &piece))
        if (piece.len)
            printer_feed(&printer, piece.bytes, piece.len);
        else
            printer_finish(&printer);
    printer_finish(&printer);
    return count;
}

/* Bars that are redrawn in place use up newlines without making lines, so it takes a dry run. */
static int64_t find_last_lines(struct source *source, int64_t floor, int64_t end, int64_t wanted)
{
    if (wanted == 0 || source->printer.exact)
        return log_lines_back(&source->log, floor, end, wanted);
    for (int64_t newlines = wanted + 1;; newlines *= 8) {
        int64_t start = log_lines_back(&source->log, floor, end, newlines);
        int64_t count = count_printed(source, start, end);
        source->skip = GREATER(count - wanted, 0);
        if (count > wanted || start == floor)
            return start;
    }
}

static void seek_start(struct source *source, const struct tail_options *options)
{
    struct log *log = &source->log;
    int64_t start = 0, end = log_size(log);
    struct mark mark;
    if (options->attempt != LOG_ALL_ATTEMPTS) {
        start = log_read_mark(log, log_find_mark(log, 0, options->attempt), &mark) ? mark.position
                                                                                   : end;
        end = log_read_mark(log, log_find_mark(log, 0, options->attempt + 1), &mark) ? mark.position
                                                                                     : end;
    }
    if (options->lines >= 0)
        start = find_last_lines(source, start, end, options->lines);
    log_seek(&source->cursor, log, start, options->attempt);
}

static struct source *open_source(struct tail *tail, int task)
{
    static const int label_colours[] = {36, 32, 33, 35, 34};
    const struct tail_options *options = &tail->options;
    const char *name = tail->dir->run.tasks.at[task].name;
    bool colour = output_has_colour();
    struct source *source = xalloc(sizeof *source);
    *source = (struct source){tail, task, tail->dir->state.tasks[task].attempt, .limit = NEVER};
    source->printer =
        (struct printer){colour, options->raw && !isatty(STDOUT_FILENO), print_task_line, source};
    if (options->raw)
        source->label = xstrdup("");
    else if (colour)
        source->label =
            xprintf("\033[%dm[%s]\033[0m ", label_colours[task % COUNT(label_colours)], name);
    else
        source->label = xprintf("[%s] ", name);
    log_init(&source->log, tail->dir->path, name);
    seek_start(source, options);
    return source;
}

void tail_open(struct tail *tail, const struct rundir *dir, const struct tail_options *options)
{
    *tail = (struct tail){.dir = dir, .options = *options};
    for (int task = 0; task < dir->run.tasks.len; task++)
        if (options->chosen[task])
            vec_push(NULL, &tail->sources, open_source(tail, task));
    tail->verbatim =
        tail->sources.len == 1 && tail->sources.at[0]->printer.exact && !options->timestamps;
}

void tail_limit(struct tail *tail)
{
    vec_each(source, &tail->sources)
        (*source)->limit = log_size(&(*source)->log);
}

static void look_ahead(struct source *source)
{
    source->next_time =
        source->cursor.position > source->limit ? NEVER : log_next_time(&source->cursor);
}

static size_t print_piece(struct tail *tail, struct source *source)
{
    struct log_piece piece;
    if (!log_next(&source->cursor, FLUSH_AT, &piece)) {
        source->next_time = NEVER;
        return 0;
    }
    if (piece.len && tail->verbatim) {
        buf_add(&tail->out, piece.bytes, piece.len);
    } else if (piece.len) {
        source->time = piece.mark.time;
        printer_feed(&source->printer, piece.bytes, piece.len);
    } else {
        printer_finish(&source->printer);
        source->attempt = piece.mark.attempt;
    }
    if (piece.mark.kind == MARK_GAP || tail->out.len >= FLUSH_AT)
        flush(tail);
    if (piece.mark.kind == MARK_GAP)
        say("%s: %s of output could not be kept here", tail->dir->run.tasks.at[source->task].name,
            size_words(piece.mark.lost).text);
    look_ahead(source);
    return piece.len;
}

static struct source *earliest(const struct tail *tail)
{
    struct source *first = NULL;
    vec_each(source, &tail->sources)
        if ((*source)->next_time < (first ? first->next_time : NEVER))
            first = *source;
    return first;
}

bool tail_print(struct tail *tail)
{
    struct source *next;
    vec_each(source, &tail->sources)
        look_ahead(*source);
    for (size_t done = 0; (next = earliest(tail)) && done < BYTES_PER_CALL && !tail->error;)
        done += print_piece(tail, next);
    vec_each(source, &tail->sources) {
        const struct task_state *task = &tail->dir->state.tasks[(*source)->task];
        if ((*source)->next_time == NEVER && task->phase == PHASE_CLOSED &&
            task->attempt == (*source)->attempt)
            printer_finish(&(*source)->printer);
    }
    flush(tail);
    return !next || tail->error || tail->discarding;
}

int tail_close(struct tail *tail)
{
    vec_each(source, &tail->sources) {
        printer_finish(&(*source)->printer);
        log_free(&(*source)->log);
        free((*source)->label);
        free(*source);
    }
    flush(tail);
    free(tail->sources.at);
    buf_free(&tail->out);
    if (tail->error && tail->error != EPIPE)
        say("cannot write the output: %s", strerror(tail->error));
    return tail->error == EPIPE ? EXIT_PIPE_CLOSED : tail->error ? EXIT_CANNOT : 0;
}

/*
 * Output is only taken where it joins on to the log, so repeats and stragglers do no harm. When
 * the disk here is full, the output is left in the host's spool and asked for again.
 */
#include "supervisor/parts.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ACKNOWLEDGE_EVERY = 4 << 20, PATIENCE_MS = 10000 };

static void send_span(struct supervisor *s, int type, int index, int64_t offset)
{
    const struct task_state *task = &s->dir->state.tasks[index];
    fleet_send(s->fleet, task->host,
               &(struct message){type, index, task->attempt, .span.offset = offset});
}

static void refuse(struct supervisor *s, int task)
{
    struct intake *intake = &s->intakes[task];
    struct error notice;
    error_set(&notice, "cannot write %s: %s; its output waits on the host", intake->writer.log.path,
              strerror(errno));
    intake->paused = s->must_step = true;
    if (intake->refused_since)
        return;
    intake->refused_since = s->machine.now;
    machine_notice(&s->machine, notice.text);
}

int64_t intake_resume(struct supervisor *s, int task)
{
    struct intake *intake = &s->intakes[task];
    const struct task_state *state = &s->dir->state.tasks[task];
    intake->paused = intake->ended = false;
    intake->acknowledged = 0;
    if (log_begin(&intake->writer, state->attempt, state->started))
        return intake->writer.offset;
    refuse(s, task);
    return -1;
}

/* A host lets go of output when told that it is stored, so by then it must be on the disk. */
struct sync {
    uv_work_t work;
    struct supervisor *supervisor;
    int fds[2];
    struct message covers; /* a MSG_ACK, or a MSG_END */
};

static void secure(struct supervisor *s, int task);

static void sync_files(uv_work_t *work)
{
    const struct sync *sync = (const struct sync *)work;
    for (int i = 0; i < COUNT(sync->fds) && sync->covers.span.offset; i++)
        fdatasync(sync->fds[i]);
}

static void on_synced(uv_work_t *work, int status)
{
    (void)status;
    struct sync *sync = (struct sync *)work;
    struct supervisor *s = sync->supervisor;
    int task = sync->covers.task, host = s->dir->state.tasks[task].host;
    s->intakes[task].syncing = false;
    if (sync->covers.type == MSG_END) {
        machine_hear(supervisor_machine(s), host, &sync->covers);
        s->must_step = true;
    } else {
        fleet_send(s->fleet, host, &sync->covers);
    }
    free(sync);
    secure(s, task);
}

static void secure(struct supervisor *s, int task)
{
    struct intake *intake = &s->intakes[task];
    const struct log_writer *writer = &intake->writer;
    if (intake->syncing ||
        (!intake->ended && writer->offset < intake->acknowledged + ACKNOWLEDGE_EVERY))
        return;
    struct sync *sync = xalloc(sizeof *sync);
    *sync = (struct sync){.supervisor = s,
                          .fds = {writer->log.fd, writer->log.index_fd},
                          .covers = {intake->ended ? MSG_END : MSG_ACK, task, writer->last.attempt,
                                     .span.offset = writer->offset}};
    intake->syncing = true;
    intake->ended = false;
    intake->acknowledged = writer->offset;
    uv_queue_work(s->timer.loop, &sync->work, sync_files, on_synced);
}

static bool append(struct supervisor *s, int host, int task, const struct wire_output *output)
{
    struct intake *intake = &s->intakes[task];
    int64_t known = intake->writer.offset - output->offset;
    if (known < 0 || known >= (int64_t)output->len)
        return true;
    int64_t time = s->machine.now - fleet_age(s->fleet, host, output->time);
    s->must_wake = true;
    if (!log_append(&intake->writer, time, output->bytes + known, output->len - (size_t)known))
        return false;
    intake->refused_since = 0;
    return true;
}

void intake_take(struct supervisor *s, int host, const struct message *message)
{
    struct intake *intake = &s->intakes[message->task];
    const struct wire_span *span = &message->span;
    bool stored = true;
    s->machine.last_output = s->machine.now;
    if (intake->paused || intake->writer.last.attempt != message->attempt)
        return;
    if (message->type == MSG_OUTPUT) {
        stored = append(s, host, message->task, &message->output);
    } else if (span->offset == intake->writer.offset && message->type == MSG_END) {
        intake->ended = true;
    } else if (span->offset == intake->writer.offset && span->end > span->offset) {
        stored = log_skip(&intake->writer, span->end - span->offset);
        if (stored)
            machine_hear(&s->machine, host, message);
        s->must_step = true;
    }
    if (stored) {
        secure(s, message->task);
    } else {
        refuse(s, message->task);
        send_span(s, MSG_FOLLOW, message->task, -1);
    }
}

/* The task is gone and the disk is still full: the run must not wait for ever. */
static void write_off(struct supervisor *s, int index)
{
    struct intake *intake = &s->intakes[index];
    const struct task_state *task = &s->dir->state.tasks[index];
    bool begun = intake->writer.log.fd >= 0 && intake->writer.last.attempt == task->attempt;
    struct message message = {MSG_GAP, index, task->attempt,
                              .span = {begun ? intake->writer.offset : 0, intake->written}};
    if (message.span.end > message.span.offset) {
        if (begun)
            log_skip(&intake->writer, message.span.end - message.span.offset);
        machine_hear(&s->machine, task->host, &message);
    }
    message.type = MSG_END;
    message.span.offset = intake->written;
    machine_hear(&s->machine, task->host, &message);
    intake->paused = false;
    intake->refused_since = 0;
    s->must_step = true;
}

bool intake_retry(struct supervisor *s)
{
    bool any = false;
    for (int i = 0; i < s->dir->run.tasks.len; i++) {
        struct intake *intake = &s->intakes[i];
        const struct task_state *task = &s->dir->state.tasks[i];
        if (!intake->paused)
            continue;
        any = true;
        s->machine.last_output = s->machine.now; /* its silence is our doing */
        int64_t since = GREATER(intake->refused_since, task->exited);
        if (task->phase >= PHASE_GONE && s->machine.now >= since + PATIENCE_MS)
            write_off(s, i);
        else
            send_span(s, MSG_FOLLOW, i, intake_resume(s, i));
    }
    return any;
}

#include "agent/keeper.h"

#include "agent/launch.h"
#include "agent/local.h"
#include "agent/reaper.h"
#include "agent/spool.h"
#include "base/clock.h"
#include "base/file.h"
#include "wire/inbox.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BATCH_SIZE = 32768, /* output is spooled when this much has gathered, */
    BATCH_MS = 4,       /* or this long after the last time */
    MOST_UNSPOOLED = 1 << 20,
    FAREWELL_MS = 1000,
};

struct keeper {
    const struct keeper_setup *setup;
    struct arena arena;
    struct wire_report report;
    struct reaper reaper;
    int64_t deadline;
    const char *path; /* the PATH that the task was given */

    int output;
    struct buf batch, frame;
    int64_t batch_time, last_flush;
    struct spool_writer spool;

    int agent;
    struct inbox from_agent;
    struct buf to_agent;
    int64_t announced; /* the offset in the last MSG_WRITTEN */
};

static struct message message_about(const struct keeper *k, int type)
{
    const struct message *start = k->setup->start;
    return (struct message){.type = type, .task = start->task, .attempt = start->attempt};
}

static void tell_agent(struct keeper *k)
{
    if (k->agent >= 0)
        buf_add(&k->to_agent, k->frame.data, k->frame.len);
}

static void encode(struct keeper *k, const struct message *message)
{
    buf_truncate(&k->frame, 0);
    message_encode(&k->frame, message);
}

static void publish(struct keeper *k, int phase)
{
    k->report.phase = phase;
    struct message message = message_about(k, MSG_REPORT);
    message.report = k->report;
    encode(k, &message);
    file_write_at(k->setup->report, k->frame.data, k->frame.len, 0);
    tell_agent(k);
}

/* With the disk full, output goes straight to the agent for as long as that keeps up. */
static void flush_batch(struct keeper *k)
{
    if (k->batch.len == 0)
        return;
    struct message message = message_about(k, MSG_OUTPUT);
    message.output =
        (struct wire_output){k->report.written, k->batch_time, k->batch.data, k->batch.len};
    encode(k, &message);
    if (!spool_append(&k->spool, &k->frame, k->report.written) && k->to_agent.len < MOST_UNSPOOLED)
        tell_agent(k);
    k->report.written += (int64_t)k->batch.len;
    buf_truncate(&k->batch, 0);
    k->last_flush = clock_steady();
}

/* Returns whether the task may have written more. */
static bool read_output(struct keeper *k)
{
    if (k->batch.len == 0)
        k->batch_time = clock_steady();
    ssize_t got = buf_read(&k->batch, k->output, BATCH_SIZE - k->batch.len);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        k->output = -1; /* left open: closing a terminal would hang up on the task */
    if (k->batch.len == BATCH_SIZE)
        flush_batch(k);
    return got > 0;
}

static void stop(struct keeper *k, int ending, bool now)
{
    if (k->report.phase == WIRE_RUNNING && !reaper_active(&k->reaper))
        k->report.ending = ending;
    reaper_stop(&k->reaper, now ? 0 : k->setup->start->launch.grace);
}

/* Returns whether any process of the task is left. */
static bool reap(struct keeper *k)
{
    for (;;) {
        siginfo_t child = {0};
        if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)
            return false;
        if (child.si_pid == 0)
            return true;
        if (child.si_pid == k->reaper.leader) {
            k->report.exited = clock_steady();
            k->report.signal = child.si_code == CLD_EXITED ? 0 : child.si_status;
            k->report.code = k->report.signal ? 128 + child.si_status : child.si_status;
            if (k->report.code == COMMAND_NOT_FOUND && k->path)
                k->report.text = arena_printf(&k->arena,
                                              "if a command was not found, add its directory in "
                                              "setup or [env]; PATH was %.600s",
                                              k->path);
            reaper_bury_leader(&k->reaper, k->setup->start->launch.grace);
            publish(k, WIRE_EXITED);
        } else {
            waitpid(child.si_pid, NULL, __WALL);
        }
    }
}

static void drop_agent(struct keeper *k)
{
    fd_close(&k->agent);
    inbox_free(&k->from_agent);
    buf_free(&k->to_agent);
}

static void accept_agent(struct keeper *k)
{
    int fd = accept4(k->setup->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return;
    drop_agent(k);
    k->agent = fd;
    publish(k, k->report.phase);
}

static void hear_agent(struct keeper *k)
{
    bool open = inbox_fill(&k->from_agent, k->agent);
    for (struct message message; inbox_take(&k->from_agent, &message);)
        if (message.type == MSG_STOP)
            stop(k, WIRE_STOPPED, message.signal.number == SIGKILL);
        else if (message.type == MSG_SIGNAL)
            reaper_signal_program(&k->reaper, message.signal.number);
    if (!open)
        drop_agent(k);
}

static void flush_agent(struct keeper *k)
{
    bool backed_up = k->to_agent.len >= MOST_UNSPOOLED;
    if (k->announced < k->report.written && !backed_up) {
        struct message message = message_about(k, MSG_WRITTEN);
        message.span.offset = k->announced = k->report.written;
        encode(k, &message);
        tell_agent(k);
    }
    if (!buf_flush(&k->to_agent, k->agent))
        drop_agent(k);
}

static void keep_time(struct keeper *k)
{
    int64_t now = clock_steady();
    if (now >= k->last_flush + BATCH_MS)
        flush_batch(k);
    if (now >= k->deadline) {
        k->deadline = NEVER;
        stop(k, WIRE_TIME_LIMIT, false);
    }
    const char *survivors = reaper_step(&k->reaper, &k->arena);
    if (survivors) {
        k->report.text = survivors;
        publish(k, WIRE_STUCK);
    }
}

static void watch(struct keeper *k, int signals)
{
    for (;;) {
        flush_agent(k);
        struct pollfd fds[] = {
            {.fd = signals, .events = POLLIN},
            {.fd = k->output, .events = POLLIN},
            {.fd = k->agent, .events = POLLIN | (k->to_agent.len ? POLLOUT : 0)},
            {.fd = k->setup->listener, .events = POLLIN},
        };
        int64_t wake = LESSER(k->deadline, k->reaper.next_step);
        if (k->batch.len)
            wake = LESSER(wake, k->last_flush + BATCH_MS);
        poll(fds, COUNT(fds), clock_timeout(wake));

        if (fds[1].revents)
            read_output(k);
        if (fds[0].revents) {
            bool terminated = local_take_signals(signals);
            if (!reap(k))
                return;
            if (terminated)
                stop(k, WIRE_KEEPER_KILLED, false);
        }
        if (fds[2].revents & ~POLLOUT)
            hear_agent(k);
        if (fds[3].revents)
            accept_agent(k);
        keep_time(k);
    }
}

static bool start_task(struct keeper *k, struct error *err)
{
    const struct wire_launch *order = &k->setup->start->launch;
    struct launch launch;
    if (!launch_resolve(&k->arena, order, k->setup->scratch, &launch, err))
        return false;
    const char *path =
        order->file_name ? arena_printf(&k->arena, "%s/%s", k->setup->dir, order->file_name) : NULL;
    if (path && order->file && !file_replace(path, order->file, strlen(order->file)))
        return fail(err, "cannot write the script in %s: %s", k->setup->scratch, strerror(errno));
    launch_set(&k->arena, &launch, KEEPER_MARK, k->setup->mark);
    pid_t pid = launch_spawn(&k->arena, order, &launch, &k->output, err);
    if (pid < 0)
        return false;
    k->path = launch_get(&launch, "PATH");
    k->report.pid = pid;
    reaper_init(&k->reaper, pid);
    publish(k, WIRE_RUNNING);
    return true;
}

void keeper_run(const struct keeper_setup *setup)
{
    const struct wire_launch *order = &setup->start->launch;
    int64_t now = clock_steady();
    struct keeper k = {
        .setup = setup,
        .report = {.started = now, .boot = proc_boot(), .keeper = getpid()},
        .deadline = order->time_left ? now + order->time_left : NEVER,
        .output = -1,
        .agent = -1,
    };
    fd_close_others((int[]){setup->listener, setup->report}, 2);
    proc_set_title("rankmux-keeper", order->name);
    int signals = local_detach();
    spool_create(&k.spool, setup->dir, order->spool_limit);
    publish(&k, WIRE_RUNNING); /* from here on, no agent may think that it never started */

    struct error err;
    if (start_task(&k, &err)) {
        watch(&k, signals);
    } else {
        k.report.ending = WIRE_NOT_STARTED;
        k.report.exited = now;
        k.report.text = err.text;
    }
    /* Bounded, since a stranger that was handed the descriptor could write for ever. */
    for (int reads = 0; reads < 1024 && k.output >= 0 && read_output(&k);)
        reads++;
    flush_batch(&k);
    publish(&k, WIRE_GONE);
    do
        flush_agent(&k);
    while (k.to_agent.len && poll(&(struct pollfd){k.agent, POLLOUT, 0}, 1, FAREWELL_MS) > 0);
    _exit(0);
}

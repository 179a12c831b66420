#include "agent/visit/command.h"

#include "agent/launch.h"
#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LINGER_MS = 300, LOOK_MS = 50, READ_SIZE = 32768, MOST_LAST_READS = 32 };

static void finish(struct command *command, struct buf *out)
{
    message_encode(out, &(struct message){MSG_REPORT, .report = command->report});
    message_encode(out, &(struct message){.type = MSG_DONE});
    fd_close(&command->outputs[0]);
    fd_close(&command->outputs[1]);
    command->pid = 0;
}

static bool spawn(struct arena *arena, struct command *command, const struct wire_launch *order,
                  struct error *err)
{
    struct launch launch = {0};
    int ends[2][2];
    if (!launch_resolve(arena, order, ".", &launch, err))
        return false;
    if (pipe2(ends[0], O_CLOEXEC) != 0 || pipe2(ends[1], O_CLOEXEC) != 0 ||
        (command->pid = fork()) < 0)
        return fail(err, "cannot start a shell: %s", strerror(errno));
    if (command->pid == 0) {
        fd_silence_standard();
        launch_become(arena, order, &launch, ends[0][1], ends[1][1]);
    }
    setpgid(command->pid, command->pid);
    for (int i = 0; i < 2; i++) {
        close(ends[i][1]);
        fd_set_nonblocking(command->outputs[i] = ends[i][0]);
    }
    return true;
}

void command_start(struct command *command, const struct wire_launch *order, struct buf *out)
{
    struct arena arena = {0};
    struct error err;
    if (command->pid)
        return;
    command->report = (struct wire_report){.phase = WIRE_GONE};
    command->grace = order->grace;
    command->deadline = order->time_left ? clock_steady() + order->time_left : NEVER;
    command->linger = NEVER;
    if (spawn(&arena, command, order, &err)) {
        reaper_init(&command->reaper, command->pid);
    } else {
        command->report.ending = WIRE_NOT_STARTED;
        command->report.text = err.text;
        finish(command, out);
        command->report.text = NULL;
    }
    arena_free(&arena);
}

void command_stop(struct command *command, int ending, int64_t grace)
{
    if (!command->pid)
        return;
    if (!reaper_active(&command->reaper))
        command->report.ending = ending;
    command->deadline = NEVER;
    reaper_stop(&command->reaper, grace);
}

int64_t command_wake(const struct command *command)
{
    if (!command->pid)
        return NEVER;
    return command->linger != NEVER ? clock_steady() + LOOK_MS
                                    : LESSER(command->deadline, command->reaper.next_step);
}

/* Returns whether there was any. */
static bool pass_output(struct command *command, struct buf *out)
{
    static char bytes[READ_SIZE];
    bool any = false;
    for (int i = 0; i < 2; i++) {
        ssize_t got = command->outputs[i] < 0 ? 0 : read(command->outputs[i], bytes, sizeof bytes);
        if (got > 0)
            message_encode(
                out, &(struct message){MSG_OUTPUT, i + 1, .output = {0, 0, bytes, (size_t)got}});
        else if (got == 0 || errno != EAGAIN)
            fd_close(&command->outputs[i]);
        any |= got > 0;
    }
    return any;
}

/* Returns whether any process is left. */
static bool reap(struct command *command)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0)
        if (pid == command->reaper.leader) {
            command->report.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
            command->report.code =
                WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
            command->reaper.leader = 0;
            command->deadline = NEVER;
            command->linger = clock_steady() + LINGER_MS;
        }
    return pid == 0;
}

void command_step(struct command *command, bool may_read, struct buf *out)
{
    if (!command->pid)
        return;
    if (may_read)
        pass_output(command, out);
    bool any_left = reap(command), closed = command->outputs[0] < 0 && command->outputs[1] < 0;
    if (clock_steady() >= command->deadline)
        command_stop(command, WIRE_TIME_LIMIT, command->grace);
    struct arena arena = {0};
    command->report.text = reaper_step(&command->reaper, &arena);
    bool over = reaper_active(&command->reaper)
                    ? !any_left || command->report.text
                    : command->linger != NEVER && (closed || clock_steady() >= command->linger);
    for (int reads = 0; over && reads < MOST_LAST_READS && pass_output(command, out);)
        reads++;
    if (over)
        finish(command, out);
    command->report.text = NULL;
    arena_free(&arena);
}

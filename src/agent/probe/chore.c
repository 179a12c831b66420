#include "agent/probe/chore.h"

#include "agent/probe/sample.h"
#include "agent/probe/stack.h"
#include "base/file.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void answer(int fd, const struct attempts *attempts,
                             const struct message *question)
{
    struct buf out = {0};
    fd_close_others(&fd, 1);
    proc_set_title("rankmux-probe", "");
    if (question->type == MSG_SAMPLE)
        sample_send(attempts, &out);
    else
        stack_send(attempts, question, &out);
    buf_flush(&out, fd);
    _exit(0);
}

void chores_start(chores *all, const struct attempts *attempts, const struct message *question)
{
    vec_each(chore, all)
        if (chore->type == question->type && chore->task == question->task)
            return;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    pid_t pid = fork();
    if (pid == 0)
        answer(ends[1], attempts, question);
    close(ends[1]);
    fd_set_nonblocking(ends[0]);
    vec_push(NULL, all, (struct chore){question->type, question->task, pid, ends[0]});
}

void chore_hear(struct chore *chore, struct buf *out)
{
    bool open = inbox_fill(&chore->answer, chore->fd);
    for (struct message message; inbox_take(&chore->answer, &message);)
        if (out)
            message_encode(out, &message);
    if (!open) {
        fd_close(&chore->fd);
        inbox_free(&chore->answer);
    }
}

void chores_prune(chores *all)
{
    for (int i = all->len - 1; i >= 0; i--)
        if (all->at[i].fd < 0)
            all->at[i] = all->at[--all->len];
}

void chores_abandon(chores *all)
{
    vec_each(chore, all)
        if (chore->pid > 0 && waitpid(chore->pid, NULL, WNOHANG) == 0)
            kill(chore->pid, SIGKILL);
}

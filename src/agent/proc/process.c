#include "agent/proc/proc.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PIDFD_SEND_SIGNAL = 424, PIDFD_OPEN = 434 }; /* old C libraries lack the names */
enum { LARGEST_FILE = 4 << 20 };

static bool read_about(pid_t pid, const char *file, struct buf *out)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
    return file_read(path, LARGEST_FILE, out) && out->len;
}

/* "PID (NAME) STATE PARENT GROUP ...", where NAME may hold anything, brackets too. */
static bool parse_stat(const char *text, struct process *process)
{
    const char *open = strchr(text, '('), *close = strrchr(text, ')');
    if (!open || !close || !close[1] || !close[2])
        return false;
    snprintf(process->name, sizeof process->name, "%.*s", (int)(close - open - 1), open + 1);
    process->state = close[2];
    char *at = (char *)close + 3;
    enum {
        PARENT = 4,
        GROUP = 5,
        THREADS = 20,
        BIRTH = 22,
        IGNORED = 33,
        CAUGHT = 34
    }; /* as numbered in proc(5) */
    uint64_t fields[CAUGHT + 1];
    for (int i = PARENT; i <= CAUGHT; i++)
        fields[i] = strtoull(at, &at, 10);
    process->parent = (pid_t)fields[PARENT];
    process->group = (pid_t)fields[GROUP];
    process->birth = fields[BIRTH];
    process->dead = process->state == 'Z' && fields[THREADS] <= 1;
    process->caught = (uint32_t)fields[CAUGHT];
    process->background = fields[IGNORED] >> (SIGQUIT - 1) & 1;
    return true;
}

bool proc_read(pid_t pid, struct process *process)
{
    struct buf stat = {0};
    *process = (struct process){.pid = pid};
    bool ok = read_about(pid, "stat", &stat) && parse_stat(stat.data, process);
    buf_free(&stat);
    return ok;
}

static int by_pid(const void *a, const void *b)
{
    return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

processes proc_list(struct arena *arena)
{
    processes all = {0};
    strings names = dir_list(arena, "/proc");
    vec_each(name, &names) {
        int64_t pid;
        struct process process;
        if (number_parse(*name, 1, INT_MAX, &pid) && proc_read((pid_t)pid, &process))
            vec_push(arena, &all, process);
    }
    if (all.len)
        qsort(all.at, (size_t)all.len, sizeof *all.at, by_pid);
    return all;
}

ints proc_children(struct arena *arena)
{
    ints children = {0};
    struct buf list = {0};
    if (read_about(getpid(), arena_printf(arena, "task/%d/children", getpid()), &list)) {
        char *at = list.data;
        for (long pid; (pid = strtol(at, &at, 10)) > 0;)
            vec_push(arena, &children, (int)pid);
    }
    buf_free(&list);
    return children;
}

bool proc_has_variable(pid_t pid, const char *entry)
{
    struct buf block = {0};
    bool found = false;
    read_about(pid, "environ", &block);
    for (size_t at = 0; at < block.len && !found; at += strlen(block.data + at) + 1)
        found = strcmp(block.data + at, entry) == 0;
    buf_free(&block);
    return found;
}

static const char *read_link(pid_t pid, const char *name, char target[PATH_MAX])
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    ssize_t len = readlink(path, target, PATH_MAX - 1);
    target[GREATER(len, 0)] = '\0';
    return target;
}

bool proc_runs_one_of(pid_t pid, const char *const *names)
{
    char target[PATH_MAX];
    const char *slash = strrchr(read_link(pid, "exe", target), '/');
    return slash && text_index(names, slash + 1) >= 0;
}

bool proc_reads_pipe(pid_t pid)
{
    char target[PATH_MAX];
    return text_starts(read_link(pid, "fd/0", target), "pipe:");
}

void proc_signal(const struct process *process, int signal)
{
    /* A pidfd names one process for good, so the check that follows cannot go stale. */
    int handle = (int)syscall(PIDFD_OPEN, process->pid, 0);
    struct process now;
    if (proc_read(process->pid, &now) && now.birth == process->birth &&
        (handle < 0 || (syscall(PIDFD_SEND_SIGNAL, handle, signal, NULL, 0) < 0 && errno != ESRCH)))
        kill(process->pid, signal);
    fd_close(&handle);
}

const char *proc_boot(void)
{
    static char boot[80];
    if (!*boot) {
        struct buf id = {0};
        struct process init;
        file_read("/proc/sys/kernel/random/boot_id", 64, &id);
        snprintf(boot, sizeof boot, "%.36s-%llu", buf_text(&id),
                 proc_read(1, &init) ? (unsigned long long)init.birth : 0);
        buf_free(&id);
    }
    return boot;
}

static char *title;
static size_t title_size;

void proc_keep_title(int argc, char **argv)
{
    title = argv[0];
    title_size = (size_t)(argv[argc - 1] - title) + strlen(argv[argc - 1]) + 1;
}

void proc_set_title(const char *name, const char *detail)
{
    prctl(PR_SET_NAME, name);
    memset(title, 0, title_size);
    snprintf(title, title_size, "%s %s", name, detail);
}

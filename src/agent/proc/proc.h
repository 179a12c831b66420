/* All that the agent learns from /proc. */
#pragma once

#include "base/mem.h"

#include <sys/types.h>

struct process {
    pid_t pid, parent, group;
    uint64_t birth;  /* with the pid, tells it from any later process */
    uint32_t caught; /* a bit for each signal that it handles, from 1 at bit 0 */
    char state;
    bool dead;       /* state Z is not enough: it speaks only of the first thread */
    bool background; /* ignores SIGQUIT, as a script's & makes it */
    char name[16];
};

typedef VEC(struct process) processes;

bool proc_read(pid_t pid, struct process *process);

/* Every process in sight, ordered by pid. */
processes proc_list(struct arena *arena);

/* This process's own children; none where the kernel does not list them. */
ints proc_children(struct arena *arena);

/* Whether the process was started with `entry`, a NAME=VALUE, in its environment. */
bool proc_has_variable(pid_t pid, const char *entry);

/* Whether the base name of its executable is in the NULL-terminated `names`. */
bool proc_runs_one_of(pid_t pid, const char *const *names);

/* Whether its standard input is a pipe with no name. */
bool proc_reads_pipe(pid_t pid);

/* Signals the process, but never another that has taken over its pid. */
void proc_signal(const struct process *process, int signal);

/* "pid 812 (python3)" for a process of this user that holds the TCP port; else NULL. */
const char *proc_port_holder(struct arena *arena, int port);

/* The interface of the IPv4 default route, or NULL. */
const char *proc_default_route(struct arena *arena);

/* A text that changes when the host, or the container that stands for it, restarts. */
const char *proc_boot(void);

/* Sets what ps and top show. proc_keep_title must have been given main's arguments. */
void proc_keep_title(int argc, char **argv);
void proc_set_title(const char *name, const char *detail);

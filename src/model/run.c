#include "model/run.h"

#include <unistd.h>

const struct role *run_role(const struct run *run, int task)
{
    return &run->experiment.roles.at[run->tasks.at[task].role];
}

int run_leader(const struct run *run)
{
    for (int task = 0; task < run->tasks.len; task++)
        if (run->tasks.at[task].rank == 0)
            return task;
    return 0;
}

const char *this_machine(void)
{
    static char name[256];
    if (!*name)
        gethostname(name, sizeof name - 1);
    return name;
}

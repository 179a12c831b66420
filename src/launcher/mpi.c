/* Hosts are reached as by `ssh`, and plan/mpirun.h does the rest. */
#include "launcher/launcher.h"

static struct link *open_link(const struct link_request *request,
                              const struct experiment *experiment, const struct host *host)
{
    return launcher_ssh.open(request, experiment, host);
}

const struct launcher launcher_mpi = {"mpi", open_link};

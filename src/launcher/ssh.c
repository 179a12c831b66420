/* Hosts that the user can log in to. */
#include "launcher/launcher.h"

#include "link/ssh.h"

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

static const char *own_name(void)
{
    static char *name;
    if (!name) {
        const struct passwd *account = getpwuid(getuid());
        const char *stated = getenv("USER");
        name = xstrdup(account ? account->pw_name : stated ? stated : "");
    }
    return name;
}

static struct link *open_link(const struct link_request *request,
                              const struct experiment *experiment, const struct host *host)
{
    const struct ssh_options *options = &experiment->ssh;
    if (host_is_local(experiment, host))
        return launcher_local.open(request, experiment, host);
    struct ssh_target target = {
        .hostname = host->hostname,
        .user = host->user      ? host->user
                : options->user ? options->user
                                : own_name(),
        .identity = options->identity,
        .port = host->port      ? host->port
                : options->port ? options->port
                                : 22,
        .accept_unknown_key = options->host_key_check != HOST_KEY_YES,
        .accept_changed_key = options->host_key_check == HOST_KEY_NO,
    };
    return ssh_link_open(request, &target);
}

const struct launcher launcher_ssh = {"ssh", open_link};

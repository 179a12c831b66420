#include "agent/door.h"

#include "base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <stdalign.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

enum { HAND_OVER_MS = 1000 };

struct parcel {
    struct msghdr header;
    struct iovec data;
    alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))];
};

static void parcel_init(struct parcel *parcel, int64_t *epoch)
{
    memset(parcel, 0, sizeof *parcel);
    parcel->data = (struct iovec){epoch, sizeof *epoch};
    parcel->header.msg_iov = &parcel->data;
    parcel->header.msg_iovlen = 1;
    parcel->header.msg_control = parcel->control;
    parcel->header.msg_controllen = sizeof parcel->control;
}

bool door_hand_over(int agent, int64_t epoch)
{
    static const int fds[] = {STDIN_FILENO, STDOUT_FILENO};
    struct parcel parcel;
    parcel_init(&parcel, &epoch);
    struct cmsghdr *rights = (struct cmsghdr *)parcel.control;
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof fds);
    memcpy(CMSG_DATA(rights), fds, sizeof fds);
    return sendmsg(agent, &parcel.header, MSG_NOSIGNAL) == sizeof epoch;
}

bool door_accept(int listener, struct door_link *link)
{
    int fds[2];
    struct parcel parcel;
    *link = (struct door_link){-1, -1, accept4(listener, NULL, NULL, SOCK_CLOEXEC), 0};
    parcel_init(&parcel, &link->epoch);
    struct cmsghdr *rights = (struct cmsghdr *)parcel.control;
    if (link->visitor < 0 ||
        poll(&(struct pollfd){link->visitor, POLLIN, 0}, 1, HAND_OVER_MS) <= 0 ||
        recvmsg(link->visitor, &parcel.header, MSG_CMSG_CLOEXEC) != sizeof link->epoch ||
        rights->cmsg_len != CMSG_LEN(sizeof fds)) {
        door_close(link);
        return false;
    }
    memcpy(fds, CMSG_DATA(rights), sizeof fds);
    link->in = fds[0];
    link->out = fds[1];
    fd_set_nonblocking(link->in);
    fd_set_nonblocking(link->out);
    return true;
}

void door_close(struct door_link *link)
{
    fd_close(&link->in);
    fd_close(&link->out);
    fd_close(&link->visitor);
}

int door_lock(const char *base)
{
    int fd = open(base, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        flock(fd, LOCK_EX);
    return fd;
}

#include "agent/visit/mirror.h"

#include "agent/door.h"
#include "agent/feed.h"
#include "agent/record.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

void mirror_open(struct mirror *mirror, const char *dir)
{
    *mirror = (struct mirror){open(dir, O_RDONLY | O_CLOEXEC), .open = true, .behind = true,
                              .events = -1};
}

void mirror_step(struct mirror *mirror, struct buf *out)
{
    bool left = fchdir(mirror->dir) != 0 || access(DOOR_SOCKET, F_OK) != 0;
    if (mirror->events < 0 && !left) /* held open, so that its last lines outlast its name */
        mirror->events = record_open(".", RECORD_EVENTS);
    record_send(mirror->events, RECORD_EVENTS, 0, &mirror->events_sent, out);
    if (!left)
        attempts_observe(&mirror->attempts);
    mirror->behind = feed_fill(&mirror->attempts, out);
    if (left && !mirror->behind) {
        message_encode(out, &(struct message){.type = MSG_DONE});
        mirror->open = false;
    }
}

#include "wire/inbox.h"

#include <errno.h>

bool inbox_take(struct inbox *inbox, struct message *message)
{
    arena_free(&inbox->arena);
    ssize_t size = message_decode(inbox->bytes.data, inbox->bytes.len, &inbox->arena, message);
    inbox->broken = size < 0;
    if (size > 0)
        buf_consume(&inbox->bytes, (size_t)size);
    return size > 0;
}

bool inbox_fill(struct inbox *inbox, int fd)
{
    ssize_t got = buf_read(&inbox->bytes, fd, 32768);
    return !inbox->broken && (got > 0 || (got < 0 && errno == EAGAIN));
}

void inbox_free(struct inbox *inbox)
{
    buf_free(&inbox->bytes);
    arena_free(&inbox->arena);
    inbox->broken = false;
}

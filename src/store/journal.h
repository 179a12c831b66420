/* events.jsonl: one event on each line, only ever appended to. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "model/event.h"

void event_encode(struct buf *out, const struct event *event);

/* False for a line that is no event. Its texts are put in `arena`. */
bool event_decode(struct arena *arena, const char *line, size_t len, struct event *event);

/* Passes on each whole line after *offset, and moves that past them. False for none. */
bool journal_read(int fd, int64_t *offset, void (*take)(void *context, const struct event *),
                  void *context);

/* The same for text. Returns how much of it was whole lines. */
size_t journal_parse(const struct buf *lines, void (*take)(void *context, const struct event *),
                     void *context);

/* Whether a take-over has put another file at `path`. */
bool journal_is_replaced(int fd, const char *path);

struct journal {
    int fd;
    int64_t size, reserved, reserve;
    struct buf unwritten;
};

/* Opens the file for the one process that may write it. Close `fd` to let go. */
bool journal_lock(struct journal *journal, const char *path, struct error *err);

/*
 * Appends from `size` on, cutting off a torn line. Disk space for `reserve` more bytes is held in
 * advance, so that a run whose logs have filled the disk can still be stopped.
 */
void journal_resume(struct journal *journal, int64_t size, int64_t reserve);
void journal_add(struct journal *journal, const struct event *event);

/* False if the disk refused; what is unwritten is kept for the next try. */
bool journal_flush(struct journal *journal);

/* Gives the reserve back. */
void journal_close(struct journal *journal);

/* Text files as people save them. */
#pragma once

#include "base/error.h"

enum { TEXTFILE_MAX = 4 << 20 };

/*
 * Turns UTF-8, UTF-16 or Windows-1252, with or without a byte order mark and with any kind of line
 * end, into UTF-8 with LF. No-break spaces become spaces, and invisible ones are dropped.
 */
char *textfile_decode(struct arena *arena, const char *bytes, size_t len, struct error *err);
char *textfile_read(struct arena *arena, const char *path, struct error *err);

/* Cuts the next line off *text, in place. NULL after the last. */
char *textfile_line(char **text);

/* UTF-8, and making other people's text safe to print. */
#pragma once

#include "base/buf.h"

#define UTF8_REPLACEMENT "\xef\xbf\xbd"

/* The length of the character at `bytes`; 0 if `len` cuts it short; -1 if it is malformed. */
int utf8_decode(const char *bytes, size_t len, uint32_t *code);
bool utf8_valid(const char *bytes, size_t len);

/* Columns on a terminal: 0, 1 or 2. */
int utf8_char_width(uint32_t code);
int utf8_width(const char *text);

/* Whether a terminal might act on the character instead of showing it. */
bool utf8_is_control(uint32_t code);

/* Appends `text` with malformed bytes, and controls that are not in `keep`, written as \xNN. */
void utf8_printable(struct buf *out, const char *text, const char *keep);

/* How many bytes of `text` fit in so many columns. */
size_t utf8_fit(const char *text, int columns);

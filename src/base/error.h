/* Why something could not be done, in words for the user. */
#pragma once

#include "base/mem.h"

struct error {
    char text[1024];
};

void error_set(struct error *err, const char *format, ...) PRINTF(2, 3);

/* Puts "PLACE: " before the text, as a caller that knows the file, line or host does. */
void error_locate(struct error *err, const char *format, ...) PRINTF(2, 3);

/* For `return fail(err, ...)` from a function whose result says whether it worked. */
#define fail(err, ...) (error_set(err, __VA_ARGS__), false)
#define fail_at(err, ...) (error_locate(err, __VA_ARGS__), false)

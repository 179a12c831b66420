/* Host ranges, as in gpu[01-04,07]. */
#pragma once

#include "base/error.h"

enum { HOSTLIST_MAX = 16384 };

/* The length of the first item of `text`, which ends at a blank or comma outside brackets. */
size_t hostlist_item_length(const char *text);

/* Appends the names that a list stands for. Brackets that hold a colon are IPv6, and stay. */
bool hostlist_expand(struct arena *arena, const char *list, strings *names, struct error *err);

/* The shortest spelling of `names` that keeps their order. */
char *hostlist_fold(struct arena *arena, const strings *names);

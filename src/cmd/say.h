/* rankmux's own words, and its tables. Whatever is put in them is made safe for a terminal. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* "rankmux: ..." on standard error. Further lines are indented. */
void say(const char *format, ...) PRINTF(1, 2);

/* Says the error, and returns `code`. */
int complain(int code, const struct error *err);

/* A line on a terminal that the next one, or the next `say`, replaces. NULL removes it. */
void say_progress(const char *text);

void print_line(const char *text);
void print_json(json_t *value); /* and releases it */

/* Whether standard output is a terminal, and NO_COLOR is not set. */
bool output_has_colour(void);

struct table {
    struct arena *arena;
    int columns;
    strings cells;
};

/* `header` has the column names, with spaces between. */
struct table table_new(struct arena *arena, const char *header);
void table_add(struct table *table, const char *format, ...) PRINTF(2, 3);

/* A dash if `number` is below `least`. */
void table_add_number(struct table *table, int number, int least);
void table_print(const struct table *table);

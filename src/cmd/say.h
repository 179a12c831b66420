/* rankmux's own words, and its tables. Whatever is put in them is made safe for a terminal. */
#pragma once

#include "base/error.h"
#include "insight/table.h"

#include <jansson.h>

/* "rankmux: ..." on standard error. Further lines are indented. */
void say(const char *format, ...) PRINTF(1, 2);

/* Says the error, and returns `code`. */
int complain(int code, const struct error *err);

/* A line on a terminal that the next one, or the next `say`, replaces. NULL removes it. */
void say_progress(const char *text);
bool say_can_redraw(void);

void print_line(const char *text);
void print_json(json_t *value); /* and releases it */

/* Whether standard output is a terminal, and NO_COLOR is not set. */
bool output_has_colour(void);

void table_print(const struct table *table);

/* On a terminal, cuts the last column to fit, as ps does. */
void table_print_fitted(const struct table *table, FILE *file);

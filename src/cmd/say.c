#include "cmd/say.h"

#include "base/text.h"
#include "base/utf8.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static bool progress_shown;

static const char *printable(struct arena *arena, const char *keep, const char *format,
                             va_list args)
{
    char *text;
    struct buf out = {0};
    if (vasprintf(&text, format, args) >= 0) {
        utf8_printable(&out, text, keep);
        free(text);
    }
    return buf_finish(&out, arena);
}

void say(const char *format, ...)
{
    struct arena arena = {0};
    va_list args;
    va_start(args, format);
    strings lines = text_split(&arena, printable(&arena, "\t\n", format, args), "\n");
    va_end(args);
    say_progress(NULL);
    fprintf(stderr, "rankmux: %s\n", text_join(&arena, &lines, "\n  "));
    arena_free(&arena);
}

int complain(int code, const struct error *err)
{
    say("%s", err->text);
    return code;
}

void say_progress(const char *text)
{
    struct winsize size;
    int width = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
    struct buf line = {0};
    if (text) {
        buf_puts(&line, "rankmux: ");
        utf8_printable(&line, text, "");
    }
    if (text || progress_shown)
        fprintf(stderr, "\r%.*s\033[K", width - 1, buf_text(&line));
    progress_shown = text != NULL;
    buf_free(&line);
}

void print_line(const char *text)
{
    struct buf line = {0};
    utf8_printable(&line, text, "\t\n");
    puts(buf_text(&line));
    buf_free(&line);
}

void print_json(json_t *value)
{
    json_dumpf(value, stdout,
               JSON_INDENT(2) | JSON_REAL_PRECISION(15) |
                   (isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0));
    putchar('\n');
    json_decref(value);
}

bool output_has_colour(void)
{
    const char *no_colour = getenv("NO_COLOR");
    return isatty(STDOUT_FILENO) && !(no_colour && *no_colour) &&
           !text_equal(getenv("TERM"), "dumb");
}

static void print_row(FILE *file, const struct table *table, int first, const int *widths, int room)
{
    const char **row = table->cells.at + first;
    bool bold = first == 0 && file == stdout && output_has_colour();
    int last = table->columns - 1;
    while (last && !*row[last])
        last--;
    struct buf line = {0};
    for (int i = 0; i <= last; i++)
        buf_printf(&line, "%s%*s", row[i], i < last ? widths[i] - utf8_width(row[i]) + 2 : 0, "");
    fprintf(file, "%s%.*s%s\n", bold ? "\033[1m" : "", (int)utf8_fit(line.data, room), line.data,
            bold ? "\033[0m" : "");
    buf_free(&line);
}

static void print_rows(FILE *file, const struct table *table, int room)
{
    const int *widths = table_widths(table);
    for (int first = 0; first < table->cells.len; first += table->columns)
        print_row(file, table, first, widths, room);
}

void table_print(const struct table *table)
{
    print_rows(stdout, table, INT_MAX);
}

void table_print_fitted(const struct table *table, FILE *file)
{
    enum { LEAST_OF_LAST = 30 };
    struct winsize size;
    const int *widths = table_widths(table);
    int room = LEAST_OF_LAST;
    for (int i = 0; i + 1 < table->columns; i++)
        room += widths[i] + 2;
    print_rows(file, table,
               ioctl(fileno(file), TIOCGWINSZ, &size) == 0 && size.ws_col
                   ? GREATER(room, size.ws_col)
                   : INT_MAX);
}

bool say_can_redraw(void)
{
    return isatty(STDERR_FILENO) && !text_equal(getenv("TERM"), "dumb");
}

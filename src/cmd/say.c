#include "cmd/say.h"

#include "base/text.h"
#include "base/utf8.h"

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
    strings lines = text_split(&arena, printable(&arena, "\n", format, args), "\n");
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
    utf8_printable(&line, text, "\n");
    puts(buf_text(&line));
    buf_free(&line);
}

void print_json(json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | (isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0));
    putchar('\n');
    json_decref(value);
}

bool output_has_colour(void)
{
    const char *no_colour = getenv("NO_COLOR");
    return isatty(STDOUT_FILENO) && !(no_colour && *no_colour) &&
           !text_equal(getenv("TERM"), "dumb");
}

struct table table_new(struct arena *arena, const char *header)
{
    strings names = text_split(arena, header, " ");
    return (struct table){arena, names.len, names};
}

void table_add(struct table *table, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *cell = printable(table->arena, "", format, args);
    va_end(args);
    vec_push(table->arena, &table->cells, cell);
}

void table_add_number(struct table *table, int number, int least)
{
    if (number < least)
        table_add(table, "-");
    else
        table_add(table, "%d", number);
}

void table_print(const struct table *table)
{
    int *widths = arena_alloc(table->arena, (size_t)table->columns * sizeof *widths);
    for (int i = 0; i < table->cells.len; i++)
        widths[i % table->columns] =
            GREATER(widths[i % table->columns], utf8_width(table->cells.at[i]));
    for (int first = 0; first < table->cells.len; first += table->columns) {
        const char **row = table->cells.at + first;
        bool bold = first == 0 && output_has_colour();
        int last = table->columns - 1;
        while (last && !*row[last])
            last--;
        fputs(bold ? "\033[1m" : "", stdout);
        for (int i = 0; i < last; i++)
            printf("%s%*s", row[i], widths[i] - utf8_width(row[i]) + 2, "");
        printf("%s%s\n", row[last], bold ? "\033[0m" : "");
    }
}

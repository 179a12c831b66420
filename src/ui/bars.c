/* The lines at the top and the bottom of the screen. */
#include "ui/screen.h"

#include "base/text.h"
#include "base/utf8.h"
#include "insight/words.h"

#include <stdio.h>

static struct pen take_bottom(struct rect *area)
{
    return (struct pen){area->y + --area->height, area->x, area->x + area->width};
}

static void write_counts(struct pen *pen, const struct state *state)
{
    const struct run *run = state->run;
    int hosts = 0, down = 0, running = 0;
    for (int i = 0; i < run->experiment.hosts.len; i++) {
        hosts += state->hosts[i].tasks > 0;
        down += state->hosts[i].tasks && host_is_down(&state->hosts[i]);
    }
    for (int i = 0; i < run->tasks.len; i++)
        running += state->tasks[i].phase == PHASE_RUNNING && !task_out_of_reach(state, i);
    pen_printf(pen, PLAIN(0), "  %d host%s", hosts, plural(hosts));
    if (down)
        pen_printf(pen, INK(RED, STYLE_BOLD), " (%d down)", down);
    if (state->ended)
        pen_printf(pen, PLAIN(0), "  %d task%s", run->tasks.len, plural(run->tasks.len));
    else
        pen_printf(pen, PLAIN(0), "  %d/%d tasks", running, run->tasks.len);
    if (state->restarts)
        pen_printf(pen, PLAIN(0), "  %d restart%s", state->restarts, plural(state->restarts));
}

static void write_page(struct pen *pen, const struct layout *layout)
{
    int first = 0, shown = 0;
    for (int i = layout->count - 1; i >= 0; i--)
        if (layout_rect(layout, i).height) {
            first = i;
            shown++;
        }
    char text[64];
    snprintf(text, sizeof text, " panes %d-%d of %d ", first + 1, first + shown, layout->count);
    if (shown < layout->count)
        pen_write_right(pen, INK(CYAN, 0), text);
}

void header_draw(const struct screen *screen, struct pen pen)
{
    const struct state *state = screen->state;
    enum status status = state_status(state);

    pen_printf(&pen, PLAIN(STYLE_BOLD | STYLE_REVERSE), " %s ", state->run->name);
    pen_printf(&pen, status_style(status), " %s",
               state->goal == GOAL_RESTART ? "restarting" : status_names[status]);
    if (state->began)
        pen_printf(&pen, PLAIN(0), " %s", duration_clock(run_duration(state, clock_wall())).text);
    if (screen->read_only)
        pen_write_right(&pen, INK(YELLOW, 0), " read-only ");
    if (screen->zoomed)
        pen_write_right(&pen, INK(CYAN, 0), " zoomed ");
    else
        write_page(&pen, &screen->layout);
    write_counts(&pen, state);
}

static void write_key(struct pen *pen, const char *key, const char *label)
{
    pen_printf(pen, INK(CYAN, STYLE_BOLD), " %s", key);
    pen_printf(pen, PLAIN(0), " %s ", label);
}

static int key_width(const char *key, const char *label)
{
    return utf8_width(key) + utf8_width(label) + 3;
}

/* The way out is always shown; the others as far as they fit. */
static void draw_keys(const struct screen *screen, struct pen pen)
{
    bool live = !screen->state->ended, controls = !screen->read_only;
    const char *leave = live ? "detach" : "quit";
    const struct key_help hints[] = {
        {"?", "help"},
        {"G", screen->panes[screen_task(screen)].scrolled ? "follow" : NULL},
        {"z", screen->zoomed ? "unzoom" : "zoom"},
        {"r", controls && live ? "restart" : NULL},
        {"R", controls ? "restart all" : NULL},
        {"x", controls && live ? "kill" : NULL},
        {"K", controls && live ? "kill all" : NULL},
        {"PgUp", "scroll"},
    };
    for (const struct key_help *hint = hints; hint < hints + COUNT(hints); hint++)
        if (hint->text &&
            pen.x + key_width(hint->keys, hint->text) + key_width("q", leave) <= pen.end)
            write_key(&pen, hint->keys, hint->text);
    write_key(&pen, "q", leave);
}

/* The answers go on a line of their own where both do not fit on one. */
static void draw_question(const struct query *question, struct rect *area)
{
    int width = utf8_width(question->text) + 2 + key_width("n", "no");
    for (int i = 0; i < COUNT(question->choices) && question->choices[i].key; i++)
        width += key_width("y", question->choices[i].label);
    struct pen pen = take_bottom(area),
               above = width > area->width && area->height > 0 ? take_bottom(area) : pen;
    pen_printf(above.y < pen.y ? &above : &pen, INK(YELLOW, STYLE_BOLD | STYLE_REVERSE), " %s ",
               question->text);
    for (int i = 0; i < COUNT(question->choices) && question->choices[i].key; i++)
        write_key(&pen, (char[]){(char)question->choices[i].key, '\0'}, question->choices[i].label);
    write_key(&pen, "n", "no");
}

static void draw_news(const struct screen *screen, struct rect *area)
{
    const struct state *state = screen->state;
    struct arena arena = {0};
    struct style style = INK(YELLOW, 0);
    const char *text = NULL;
    if (clock_steady() < screen->message_until) {
        text = screen->message.text;
    } else if (state->ended) {
        text = words_outcome(&arena, state);
        style = status_style(state_status(state));
        style.flags |= STYLE_REVERSE;
    } else if (state->goal != GOAL_RUN) {
        text = words_leftovers(&arena, state);
        text = text ? text : words_cause(&arena, state);
    } else if (state->launched_round != state->round) {
        text = words_progress(&arena, state);
    }
    strings lines = text_split(&arena, text ? text : "", "\n");
    for (int i = LESSER(lines.len, area->height / 4) - 1; i >= 0; i--) {
        struct pen pen = take_bottom(area);
        pen_printf(&pen, style, " %s", lines.at[i]);
        pen_fill(&pen, style, " ");
    }
    arena_free(&arena);
}

void footer_draw(const struct screen *screen, struct rect *area)
{
    if (screen->question.text[0])
        draw_question(&screen->question, area);
    else if (screen->helping) {
        struct pen pen = take_bottom(area);
        pen_write(&pen, PLAIN(STYLE_DIM), " Any key closes this help; man rankmux has it all.");
    } else
        draw_keys(screen, take_bottom(area));
    draw_news(screen, area);
}

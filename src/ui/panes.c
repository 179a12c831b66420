/* The view of live panes. */
#include "ui/screen.h"

#include "base/text.h"
#include "base/utf8.h"
#include "insight/words.h"

#define BORDER PLAIN(STYLE_DIM)
#define FOCUS INK(CYAN, STYLE_BOLD)

const char *task_caption(struct arena *arena, const struct state *state, int index)
{
    const struct task_state *task = &state->tasks[index];
    enum status status = state_task_status(state, index);
    if (status == STATUS_RUNNING)
        return arena_strdup(arena, duration_clock(task_duration(task, clock_wall())).text);
    if (status == STATUS_FAILED)
        return words_ending(arena, task);
    return status == STATUS_SUCCEEDED ? "done" : status_names[status];
}

bool task_out_of_reach(const struct state *state, int task)
{
    return host_is_down(&state->hosts[state->tasks[task].host]) && task_alive(&state->tasks[task]);
}

static void draw_title(struct screen *screen, int place, struct pen pen)
{
    const struct state *state = screen->state;
    int task = screen->order[place], host = screen->hosts[place];
    bool focused = place == screen->focus;
    struct style rule = focused ? FOCUS : BORDER;
    const char *across = glyph(focused ? GLYPH_FOCUS_ACROSS : GLYPH_ACROSS);
    enum status status = state_task_status(state, task);
    struct arena arena = {0};
    if (screen->zoomed || screen->layout.slots[place].column == 0 ||
        screen->hosts[place - 1] != host) {
        struct pen name = {pen.y, pen.x, pen.x + (pen.end - pen.x) / 2};
        pen_write(&name, rule, across);
        pen_printf(&name, PLAIN(STYLE_BOLD), " %s ", state->run->experiment.hosts.at[host].name);
        pen.x = name.x;
    }
    pen_write(&pen, rule, across);
    pen_printf(&pen, focused ? FOCUS : PLAIN(0), " %s ", state->run->tasks.at[task].name);
    if (task_out_of_reach(state, task))
        pen_printf(&pen, host_style(&state->hosts[host]), "%s ",
                   host_status_names[state->hosts[host].status]);
    else
        pen_printf(&pen, status_style(status), "%s %s ", status_glyph(status),
                   task_caption(&arena, state, task));
    if (screen->panes[task].scrolled)
        pen_write_right(
            &pen, INK(YELLOW, STYLE_REVERSE),
            arena_printf(&arena, " scrolled %d%% ", pane_percent(&screen->panes[task])));
    pen_fill(&pen, rule, across);
    arena_free(&arena);
}

static void draw_line(void *context, int line, const struct row *part)
{
    const struct rect *inside = context;
    if (!part->note) {
        draw_cells(inside->y + line, inside->x, part->cells.at, part->cells.len);
        return;
    }
    struct buf text = {0};
    row_print(part, false, &text);
    pen_printf(&(struct pen){inside->y + line, inside->x, inside->x + inside->width},
               INK(YELLOW, 0), "[%s]", buf_text(&text));
    buf_free(&text);
}

static void draw_border(struct rect rect, bool at_top, bool at_side)
{
    enum glyph joint =
        at_top ? (at_side ? GLYPH_CORNER : GLYPH_TEE) : (at_side ? GLYPH_SIDE : GLYPH_CROSS);
    for (int line = 0; line < rect.height; line++)
        pen_write(&(struct pen){rect.y + line, rect.x, rect.x + 1}, BORDER,
                  glyph(line ? GLYPH_DOWN : joint));
}

static void draw_pane(struct screen *screen, int place, struct rect rect)
{
    struct pane *pane = &screen->panes[screen->order[place]];
    const struct rect *area = &screen->layout.area;
    int border = rect.x > 0;
    struct rect inside = {rect.y + 1, rect.x + 2 * border, rect.height - 1,
                          rect.width - 2 * border};
    pane_update(pane, inside.height, inside.width);
    if (border)
        draw_border(rect, rect.y == area->y, rect.x == area->x);
    draw_title(screen, place, (struct pen){rect.y, rect.x + border, rect.x + rect.width});
    pane_show(pane, draw_line, &inside);
}

void panes_draw(struct screen *screen, struct rect area)
{
    int count = screen->dir->run.tasks.len;
    layout_make(&screen->layout, screen->hosts, count, area, screen->focus);
    for (int place = 0; place < count; place++) {
        struct rect rect = layout_rect(&screen->layout, place);
        if (screen->zoomed)
            rect = place == screen->focus ? area : (struct rect){0};
        if (rect.height > 0)
            draw_pane(screen, place, rect);
        else
            pane_rest(&screen->panes[screen->order[place]]);
    }
}

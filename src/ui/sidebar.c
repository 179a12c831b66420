/* The hosts and their tasks, down the left side. */
#include "ui/screen.h"

#include "base/utf8.h"

enum { CAPTION_WIDTH = 9, NARROWEST = 20, WIDEST = 36, SMALLEST_SCREEN = 72 };

static int wanted_width(const struct screen *screen)
{
    const struct run *run = &screen->dir->run;
    int width = NARROWEST;
    for (int i = 0; i < run->tasks.len; i++) {
        const struct host_state *host = &screen->state->hosts[screen->hosts[i]];
        int status = host->status == HOST_UP ? 0 : utf8_width(host_status_names[host->status]);
        width = GREATER(width, 4 + utf8_width(run->tasks.at[i].name) + CAPTION_WIDTH);
        width = GREATER(width,
                        3 + utf8_width(run->experiment.hosts.at[screen->hosts[i]].name) + status);
    }
    return LESSER(width, WIDEST);
}

static void draw_host(const struct screen *screen, int index, struct pen pen)
{
    const struct host_state *host = &screen->state->hosts[index];
    if (host->status != HOST_UP && (host->occupied || !screen->state->ended || host_is_down(host)))
        pen_write_right(&pen, host_style(host), host_status_names[host->status]);
    pen_printf(&pen, PLAIN(STYLE_BOLD), " %s", screen->dir->run.experiment.hosts.at[index].name);
}

static void draw_task(const struct screen *screen, int task, bool focused, struct pen pen)
{
    struct arena arena = {0};
    enum status status = state_task_status(screen->state, task);
    pen_printf(&pen, INK(CYAN, STYLE_BOLD), "%s ", focused ? glyph(GLYPH_POINTER) : " ");
    bool unknown = task_out_of_reach(screen->state, task);
    pen_printf(&pen, status_style(unknown ? STATUS_FAILED : status), "%s ",
               unknown ? "?" : status_glyph(status));
    pen_write(&pen, focused ? INK(CYAN, STYLE_BOLD) : PLAIN(0),
              screen->dir->run.tasks.at[task].name);
    pen_write_right(&pen, status == STATUS_FAILED ? status_style(status) : PLAIN(STYLE_DIM),
                    unknown ? "" : task_caption(&arena, screen->state, task));
    arena_free(&arena);
}

static bool begins_host(const struct screen *screen, int place)
{
    return place == 0 || screen->hosts[place] != screen->hosts[place - 1];
}

/* As few lines as keep the focus away from the bottom. */
static int lines_to_skip(const struct screen *screen, int height)
{
    int total = 0, focus = 0;
    for (int i = 0; i < screen->dir->run.tasks.len; i++) {
        total += begins_host(screen, i) + 1;
        focus = i == screen->focus ? total : focus;
    }
    return GREATER(0, LESSER(focus - height * 2 / 3, total - height));
}

void sidebar_draw(const struct screen *screen, struct rect *area)
{
    if (area->width < SMALLEST_SCREEN || screen->zoomed)
        return;
    int width = LESSER(wanted_width(screen), area->width / 3),
        line = -lines_to_skip(screen, area->height);
    for (int i = 0; i < screen->dir->run.tasks.len && line < area->height; i++, line++) {
        if (begins_host(screen, i) && line++ >= 0)
            draw_host(screen, screen->hosts[i],
                      (struct pen){area->y + line - 1, area->x, area->x + width});
        if (line >= 0 && line < area->height)
            draw_task(screen, screen->order[i], i == screen->focus,
                      (struct pen){area->y + line, area->x, area->x + width});
    }
    area->x += width + 1;
    area->width -= width + 1;
}

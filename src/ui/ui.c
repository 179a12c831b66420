#include "ui/screen.h"

#include "base/clock.h"
#include "insight/words.h"
#include "ui/terminal.h"

#include <curses.h>
#include <stdlib.h>

enum { FRAME_MS = 33, MESSAGE_MS = 5000 };

void screen_say(struct screen *screen, const char *text)
{
    error_set(&screen->message, "%s", text);
    screen->message_until = clock_steady() + MESSAGE_MS;
}

static void focus_on(struct screen *screen, int task)
{
    for (int place = 0; place < screen->dir->run.tasks.len; place++)
        if (screen->order[place] == task)
            screen->focus = place;
}

/* Host by host, and within a host by task. */
static void arrange(struct screen *screen)
{
    const struct run *run = &screen->dir->run;
    int focused = screen_task(screen);
    int *next = xalloc((size_t)run->experiment.hosts.len * sizeof *next);
    for (int host = 1; host < run->experiment.hosts.len; host++)
        next[host] = next[host - 1] + screen->state->hosts[host - 1].tasks;
    for (int task = 0; task < run->tasks.len; task++) {
        int host = screen->state->tasks[task].host, place = next[host]++;
        screen->order[place] = task;
        screen->hosts[place] = host;
    }
    free(next);
    focus_on(screen, focused);
}

static void on_event(void *context, const struct event *event)
{
    struct screen *screen = context;
    struct arena arena = {0};
    const char *news = words_event(&arena, screen->state, event);
    if (news)
        screen_say(screen, news);
    arena_free(&arena);
    if (event->type == EVENT_MOVE)
        arrange(screen);
    if (event->type == EVENT_END || event->type == EVENT_ENDING ||
        (event->type == EVENT_ROUND && !screen->state->automatic_restarts))
        screen->message_until = 0;
    /* To the task that failed, unless the user is reading another. */
    if (event->type == EVENT_END && !screen->zoomed && !screen->panes[screen_task(screen)].scrolled)
        focus_on(screen, event->task);
}

static void catch_up(struct screen *screen)
{
    struct control *control = screen->control;
    struct error err;
    control_read(control);
    rundir_refresh(screen->dir);
    if (!control_tend(control, &err))
        screen_say(screen, err.text);
    if (control->answered && control->reply.code)
        screen_say(screen, control->reply.error.text);
    control->answered = false;
}

static void draw(struct screen *screen)
{
    int header = LINES > 3;
    struct rect area = {header, 0, LINES - header, COLS};
    erase();
    if (area.height > 2 || screen->question.text[0])
        footer_draw(screen, &area);
    if (screen->helping) {
        help_draw(area);
    } else {
        sidebar_draw(screen, &area);
        panes_draw(screen, area);
    }
    if (header) /* last, since it tells which panes fitted */
        header_draw(screen, (struct pen){0, 0, COLS});
    refresh();
}

/* Output is drawn at most once a frame, however fast it comes; a key is seen at once. */
static bool await_news(struct screen *screen)
{
    int64_t tick = SECOND - (clock_wall() - screen->state->began) % SECOND;
    int timeout = LESSER((int)tick, control_timeout(screen->control));
    int rest = LESSER(timeout, FRAME_MS);
    enum wakening why = terminal_wait(-1, rest);
    return (why == WOKE_QUIETLY ? terminal_wait(screen->control->fd, timeout - rest) : why) !=
           WOKE_TO_LEAVE;
}

static void interact(struct screen *screen)
{
    int key;
    do {
        catch_up(screen);
        draw(screen);
        key = getch(); /* one at a time: each acts on the screen that the last has left */
        if (key != ERR)
            keys_press(screen, key);
    } while (!screen->leaving && (key != ERR || await_news(screen)));
    catch_up(screen); /* a last request may still have to be sent */
}

void ui_run(const struct ui_subject *subject)
{
    struct rundir *dir = subject->dir;
    struct control *control = subject->control;
    bool read_only = subject->read_only;
    int count = dir->run.tasks.len;
    struct screen screen = {
        .dir = dir,
        .state = &dir->state,
        .control = control,
        .read_only = read_only,
        .panes = xalloc((size_t)count * sizeof *screen.panes),
        .order = xalloc((size_t)count * sizeof(int)),
        .hosts = xalloc((size_t)count * sizeof(int)),
    };
    for (int task = 0; task < count; task++)
        pane_init(&screen.panes[task], dir->path, dir->run.tasks.at[task].name);
    arrange(&screen);
    screen.focus = 0;
    if (dir->state.ended)
        focus_on(&screen, dir->state.outcome.task);
    dir->observe = on_event;
    dir->context = &screen;
    if (terminal_open()) {
        draw_init();
        interact(&screen);
        terminal_close();
    }
    dir->observe = NULL;
    dir->context = NULL;
    for (int task = 0; task < count; task++)
        pane_free(&screen.panes[task]);
    layout_free(&screen.layout);
    free(screen.panes);
    free(screen.order);
    free(screen.hosts);
}

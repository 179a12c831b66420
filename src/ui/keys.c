/* What each key does. The help is made from the same table. */
#include "ui/screen.h"

#include "base/text.h"
#include "ui/terminal.h"

#include <curses.h>
#include <stdio.h>

#define CONTROL(letter) ((letter)&0x1f)

enum { ESCAPE = 27 };

static struct pane *focused_pane(struct screen *s)
{
    return &s->panes[screen_task(s)];
}

static void next_task(struct screen *s, int step)
{
    int count = s->dir->run.tasks.len;
    s->focus = (s->focus + step + count) % count;
}

static void move_across(struct screen *s, int step)
{
    s->focus = GREATER(0, LESSER(s->focus + step, s->dir->run.tasks.len - 1));
}

static void move_down(struct screen *s, int step)
{
    if (s->zoomed || s->dir->run.tasks.len == 1)
        pane_scroll(focused_pane(s), step);
    else
        s->focus = layout_neighbour(&s->layout, s->focus, step);
}

static void zoom(struct screen *s, int toggle)
{
    s->zoomed = toggle && !s->zoomed;
}

static void scroll_halves(struct screen *s, int halves)
{
    struct pane *pane = focused_pane(s);
    pane_scroll(pane, GREATER(pane->height, 2) * halves / 2);
}

static void jump(struct screen *s, int to_end)
{
    (to_end ? pane_follow : pane_to_start)(focused_pane(s));
}

static bool may_control(struct screen *s)
{
    if (s->read_only)
        screen_say(s, "this view is read-only");
    return !s->read_only;
}

static void ask(struct screen *s, struct choice first, struct choice second, const char *format,
                ...) PRINTF(4, 5);

static void ask(struct screen *s, struct choice first, struct choice second, const char *format,
                ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(s->question.text, sizeof s->question.text, format, args);
    va_end(args);
    s->question.choices[0] = first;
    s->question.choices[1] = second;
}

static struct request request_for(const struct screen *s, int type, const char *task)
{
    /* Asking again, of what is already stopping, cuts its grace short. */
    bool again = task ? s->state->tasks[screen_task(s)].stop : s->state->goal == GOAL_END;
    return (struct request){type, task, .now = again && type == REQUEST_KILL, .code = EXIT_KILLED};
}

static void control_all(struct screen *s, int type)
{
    const struct run *run = &s->dir->run;
    struct request request = request_for(s, type, NULL);
    if (!may_control(s))
        return;
    if (type == REQUEST_KILL && state_at_rest(s->state))
        screen_say(s, "the run has ended");
    else
        ask(s, (struct choice){'y', "yes", request}, (struct choice){0},
            "%s all of %s (%d task%s)%s?", type == REQUEST_KILL ? "Kill" : "Restart", run->name,
            run->tasks.len, plural(run->tasks.len), request.now ? " at once" : "");
}

static void control_one(struct screen *s, int type)
{
    const struct run *run = &s->dir->run;
    const struct task *task = &run->tasks.at[screen_task(s)];
    const struct task_state *now = &s->state->tasks[screen_task(s)];
    const char *verb = type == REQUEST_KILL ? "Kill" : "Restart";
    struct choice one = {'y', "yes", request_for(s, type, task->name)};
    bool collective =
        task->rank >= 0 && run->world_size > 1 && !text_equal(run->experiment.framework, "none");
    if (run->tasks.len == 1 || s->state->ended) {
        control_all(s, type);
    } else if (!may_control(s)) {
        return;
    } else if (type == REQUEST_KILL && !task_alive(now) && !now->wanted) {
        screen_say(s, "that task has ended");
    } else if (collective && !one.request.now) {
        one.label = "alone";
        ask(s, one, (struct choice){'a', "all", request_for(s, type, NULL)},
            "%s %s? Its peers will hang or fail.", verb, task->name);
    } else {
        ask(s, one, (struct choice){0}, "%s %s%s?", verb, task->name,
            one.request.now ? " at once" : "");
    }
}

static void interrupt(struct screen *s, int unused)
{
    (void)unused;
    struct request kill = request_for(s, REQUEST_KILL, NULL);
    kill.code = EXIT_INTERRUPTED;
    if (s->read_only || s->state->ended)
        s->leaving = true;
    else
        ask(s, (struct choice){'k', "kill", kill}, (struct choice){'d', "detach", .leaves = true},
            "Kill %s, or leave it running?", s->dir->run.name);
}

static void leave(struct screen *s, int unused)
{
    (void)unused;
    s->leaving = true;
}

static void show_help(struct screen *s, int unused)
{
    (void)unused;
    s->helping = true;
}

static void use_terminal(struct screen *s, int suspend)
{
    (void)s;
    if (suspend)
        terminal_suspend();
    else
        clearok(curscr, TRUE);
}

/* A row with no help belongs with the one above. */
static const struct binding {
    int keys[3];
    void (*act)(struct screen *screen, int argument);
    int argument;
    struct key_help help;
} bindings[] = {
    {{KEY_LEFT, 'h'},
     move_across,
     -1,
     {"arrows, h j k l", "move; when zoomed, up and down scroll"}},
    {{KEY_RIGHT, 'l'}, move_across, 1},
    {{KEY_UP, 'k'}, move_down, -1},
    {{KEY_DOWN, 'j'}, move_down, 1},
    {{'\t'}, next_task, 1, {"Tab, Shift-Tab", "next task, previous task"}},
    {{KEY_BTAB}, next_task, -1},
    {{'z', '\r', KEY_ENTER}, zoom, true, {"Enter, z", "zoom in and out"}},
    {{ESCAPE}, zoom, false},
    {{KEY_PPAGE}, scroll_halves, -2, {"PgUp, PgDn", "scroll a page"}},
    {{KEY_NPAGE}, scroll_halves, 2},
    {{CONTROL('u')}, scroll_halves, -1, {"Ctrl-U, Ctrl-D", "scroll half a page"}},
    {{CONTROL('d')}, scroll_halves, 1},
    {{'g', KEY_HOME}, jump, false, {"g", "go to the start of the log"}},
    {{'G', 'F', KEY_END}, jump, true, {"G, F", "go to its end, and follow it"}},
    {{'r'}, control_one, REQUEST_RESTART, {"r", "restart this task"}},
    {{'R'}, control_all, REQUEST_RESTART, {"R", "restart all tasks"}},
    {{'x'}, control_one, REQUEST_KILL, {"x", "kill this task; again, with no grace"}},
    {{'K'}, control_all, REQUEST_KILL, {"K", "kill all tasks; again, with no grace"}},
    {{'q'}, leave, 0, {"q", "detach, and leave the run going"}},
    {{CONTROL('c')}, interrupt, 0, {"Ctrl-C", "ask whether to kill or detach"}},
    {{CONTROL('z')}, use_terminal, true, {"Ctrl-Z, Ctrl-L", "suspend this view, redraw it"}},
    {{CONTROL('l')}, use_terminal, false},
    {{'?', KEY_F(1)}, show_help, 0, {"?", "this help"}},
};

bool keys_describe(int index, struct key_help *help)
{
    for (int i = 0; i < COUNT(bindings); i++)
        if (bindings[i].help.keys && index-- == 0) {
            *help = bindings[i].help;
            return true;
        }
    return false;
}

/* Any key that is not offered means no. */
static void answer(struct screen *s, int key)
{
    s->question.text[0] = '\0';
    for (int i = 0; i < COUNT(s->question.choices); i++) {
        const struct choice *choice = &s->question.choices[i];
        if (!choice->key || (key != choice->key && key != choice->key - 'a' + 'A'))
            continue;
        s->leaving = choice->leaves;
        if (!choice->leaves)
            control_ask(s->control, &choice->request);
    }
}

void keys_press(struct screen *s, int key)
{
    if (key == KEY_RESIZE || key == 0)
        return;
    s->message_until = 0;
    if (s->question.text[0]) {
        answer(s, key);
        return;
    }
    if (s->helping) {
        s->helping = false;
        return;
    }
    for (const struct binding *binding = bindings; binding < bindings + COUNT(bindings); binding++)
        if (binding->keys[0] == key || binding->keys[1] == key || binding->keys[2] == key)
            binding->act(s, binding->argument);
}

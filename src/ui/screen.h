/* What the TUI's files share. */
#pragma once

#include "ui/layout.h"
#include "ui/pane.h"
#include "ui/ui.h"

struct choice {
    int key;
    const char *label;
    struct request request;
    bool leaves; /* instead of asking anything of the supervisor */
};

struct query {
    char text[256]; /* empty when nothing is being asked */
    struct choice choices[2];
};

struct screen {
    struct rundir *dir;
    const struct state *state;
    struct control *control;
    bool read_only;

    struct pane *panes; /* by task */
    int *order, *hosts; /* the tasks as shown, host by host; and the host of each */
    int focus;          /* a place in `order` */
    struct layout layout;
    bool zoomed, helping, leaving;

    struct query question;
    struct error message;
    int64_t message_until;
};

static inline int screen_task(const struct screen *screen)
{
    return screen->order[screen->focus];
}

/* Shows a line above the keys for a few seconds. */
void screen_say(struct screen *screen, const char *text);

void keys_press(struct screen *screen, int key);

/* The key table, for the help. False past its end. */
struct key_help {
    const char *keys, *text;
};

bool keys_describe(int index, struct key_help *help);

/* Each draws its part. Those that take `area` cut their own place off it. */
void header_draw(const struct screen *screen, struct pen pen);
void footer_draw(const struct screen *screen, struct rect *area);
void sidebar_draw(const struct screen *screen, struct rect *area);
void panes_draw(struct screen *screen, struct rect area);
void help_draw(struct rect area);

bool task_out_of_reach(const struct state *state, int task);

/* "12:41" for a running task, else its state or how it ended. */
const char *task_caption(struct arena *arena, const struct state *state, int index);

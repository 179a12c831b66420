/* The list of keys. */
#include "ui/screen.h"

enum { KEYS_WIDTH = 17, TEXT_WIDTH = 40 };

void help_draw(struct rect area)
{
    struct key_help help;
    int count = 0;
    while (keys_describe(count, &help))
        count++;
    int left = area.x + GREATER((area.width - KEYS_WIDTH - TEXT_WIDTH) / 2, 0),
        end = area.x + area.width;
    int y = area.y + GREATER((area.height - count - 3) / 2, 0), bottom = area.y + area.height;
    for (int i = 0; keys_describe(i, &help) && y < bottom; i++) {
        struct pen pen = {y++, left, end};
        pen_printf(&pen, INK(CYAN, STYLE_BOLD), "%-*s", KEYS_WIDTH, help.keys);
        pen_write(&pen, PLAIN(0), help.text);
    }
    struct pen legend = {y + 1, left, end};
    for (enum status status = STATUS_STARTING; status <= STATUS_KILLED && legend.y < bottom;
         status++) {
        pen_write(&legend, status_style(status), status_glyph(status));
        pen_printf(&legend, PLAIN(0), " %-*s", KEYS_WIDTH - 2, status_names[status]);
        if (status == STATUS_STOPPING)
            legend = (struct pen){legend.y + 1, left, end};
    }
}

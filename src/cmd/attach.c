#include "cmd/attend.h"
#include "cmd/say.h"
#include "cmd/verb.h"
#include "ui/ui.h"

static int run_attach(struct args *args)
{
    struct watch watch;
    struct error why_not;
    int code = watch_open(&watch, args_operand(args, 0), false);
    if (code)
        return code;
    if (ui_possible(&why_not)) {
        bool elsewhere = !state_is_ours(watch.state) && !watch.state->ended;
        watch_offer_prompts(&watch);
        watch_revive(&watch);
        control_listen(&watch.control, false);
        ui_run(watch.dir, &watch.control, args_value(args, "read-only") || elsewhere);
        attend_part(&watch);
    } else {
        say("no panes: %s; rankmux logs -f %s prints lines", why_not.text, watch.dir->run.name);
        code = EXIT_USAGE;
    }
    watch_close(&watch);
    return code;
}

static const struct flag flags[] = {
    {"read-only", 0, NULL, "turn off the keys that kill and restart"}, {0}};

const struct verb verb_attach = {
    "attach",  "[RUN] [--read-only]", "open the panes of a live or an ended run", flags, 1, false,
    run_attach};

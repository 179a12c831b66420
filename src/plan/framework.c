#include "plan/framework.h"

#include "base/text.h"

static const struct framework framework_none = {.name = "none"};
static const struct framework *const frameworks[] = {&framework_torch, &framework_none, NULL};

const struct framework *framework_find(const char *name)
{
    const struct framework *const *framework = frameworks;
    while (*framework && !text_equal((*framework)->name, name))
        framework++;
    return *framework;
}

const char *framework_choices(struct arena *arena)
{
    strings names = {0};
    for (const struct framework *const *framework = frameworks; *framework; framework++)
        vec_push(arena, &names, (*framework)->name);
    return text_join(arena, &names, "|");
}

void framework_set(struct scope *scope, env_edits *env, enum env_op op, const char *name,
                   const char *value)
{
    vec_push(scope->arena, env,
             (struct env_edit){(int)op, name, template_plain(scope->arena, value)});
}

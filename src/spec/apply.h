/* Gives settings their meaning. */
#pragma once

#include "spec/setting.h"

/*
 * Fills in the keys and roles of `experiment`, whose `dir` and `words` are set. Later layers win:
 * the file's [experiment], the file's section for a role, flags, flags for a role. Paths in the
 * file are relative to `dir`, and those in flags to `cwd`.
 */
bool settings_apply(struct arena *arena, const settings *list, const char *cwd,
                    struct experiment *experiment, struct error *err);

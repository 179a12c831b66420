/* The syntax of the experiment file. */
#pragma once

#include "spec/setting.h"

/* Appends the settings in `text`, which is cut up in the process. `path` is for messages. */
bool inifile_parse(struct arena *arena, char *text, const char *path, settings *out,
                   struct error *err);

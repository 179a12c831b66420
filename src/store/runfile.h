/* run.json: a run as it was planned, with enough to start it again. */
#pragma once

#include "model/run.h"

enum { RUNFILE_FORMAT = 1 };

bool runfile_save(const struct run *run, const char *path, struct error *err);

/* Fills a zeroed run. Free its arena whether or not this works. */
bool runfile_load(struct run *run, const char *path, struct error *err);

/* run.json: a run as it was planned, with enough to start it again. */
#pragma once

#include "base/buf.h"
#include "model/run.h"

enum { RUNFILE_FORMAT = 1 };

/* The caller frees it. */
char *runfile_text(const struct run *run, bool compact);
bool runfile_save(const struct run *run, const char *path, struct error *err);

/* Both fill a zeroed run. Free its arena whether or not this works. */
bool runfile_load(struct run *run, const char *path, struct error *err);
bool runfile_parse(struct run *run, const struct buf *text, struct error *err);

/* .usage: the latest sample of each host and then each task, kept only while someone watches. */
#pragma once

#include "base/usage.h"
#include "store/rundir.h"

/* One of `host` and `task` is -1. */
void usagefile_write(const struct rundir *dir, int host, int task, const struct usage *usage);

/* Fills an array of hosts and then tasks. What is older than a few samples is zeroed. */
void usagefile_read(const struct rundir *dir, struct usage *all, int64_t now);

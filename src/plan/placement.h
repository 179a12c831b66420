/* Which task goes on which host, and with what rank. */
#pragma once

#include "model/run.h"

bool placement_make(struct run *run, struct error *err);

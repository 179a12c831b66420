/* A run as JSON, for status and ls. */
#pragma once

#include "store/json.h"
#include "store/rundir.h"

json_t *summary_json(const struct rundir *dir);

/* libFuzzer targets, one for each parser. `make fuzz` builds and runs them. */
#pragma once

#include "base/mem.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const char *data, size_t size);

static inline void expect(bool truth)
{
    if (!truth)
        abort();
}

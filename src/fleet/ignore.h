/* Patterns as in .gitignore. */
#pragma once

#include "base/mem.h"

struct ignore_rule {
    const char *base; /* the directory that it holds in, with its slash; "" at the top */
    const char *pattern;
    bool negated, anchored, only_directories;
};

typedef VEC(struct ignore_rule) ignore_rules;

void ignore_add(struct arena *arena, ignore_rules *rules, const char *base, const char *line);

/* What the last rule that matches says: 1 to ignore the path, 0 to keep it; -1 if none does. */
int ignore_verdict(const ignore_rules *rules, const char *path, bool directory);

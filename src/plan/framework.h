/* A framework turns a placed task into the variables that its library reads. */
#pragma once

#include "base/error.h"
#include "base/template.h"
#include "plan/placeholder.h"

struct framework {
    const char *name;
    bool (*check)(const struct run *run, struct error *err);    /* may be NULL */
    void (*add_variables)(struct scope *scope, env_edits *env); /* may be NULL */
    const char *module; /* what Python imports it as, or NULL */
    bool indexes_gpus;  /* its programs pick their GPU by the local rank */
};

const struct framework *framework_find(const char *name);

/* As in "torch|none". */
const char *framework_choices(struct arena *arena);

/* Adds an edit whose value is plain text. */
void framework_set(struct scope *scope, env_edits *env, enum env_op op, const char *name,
                   const char *value);

extern const struct framework framework_torch;

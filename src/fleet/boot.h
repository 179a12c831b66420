/* Getting an agent to run on a host that has nothing of rankmux. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/*
 * The command for the login shell. It runs the cached agent for `id`, or asks for the program and
 * caches it first. `node_dir` may be NULL.
 */
const char *boot_command(struct arena *arena, const char *node_dir, const char *id, int epoch);

enum boot_sign { BOOT_NOTHING, BOOT_UPLOAD, BOOT_WRONG_CPU, BOOT_AGENT };

/*
 * Looks through what the command has printed for its next sign, and consumes up to the end of
 * that. What rc files printed is moved to `chatter`.
 */
enum boot_sign boot_scan(struct buf *received, struct buf *chatter, struct error *err);

/* What to send after BOOT_UPLOAD. Nothing else may follow until BOOT_AGENT. */
const char *boot_program(size_t *size);

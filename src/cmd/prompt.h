/* Questions from ssh: asked by rankmux as ssh's askpass program, and answered on a terminal. */
#pragma once

#include "base/buf.h"

/* Whether a person can be asked: this process is in the foreground of a terminal that it uses. */
bool prompt_possible(void);

/* False if they gave no answer. */
bool prompt_ask(const char *question, bool secret, struct buf *answer);

/* If ssh has started this process to ask something, does that and gives the exit code; else -1. */
int prompt_serve_ssh(int argc, char **argv);

/* Questions from ssh: asked by rankmux as ssh's askpass program, and answered on a terminal. */
#pragma once

#include "control/client.h"

/* Whether a person can be asked: this process is in the foreground of a terminal that it uses. */
bool prompt_possible(void);

/* Puts the control's question to them, unless it is withdrawn first, and sends the answer. */
void prompt_answer(struct control *control);

/* If ssh has started this process to ask something, does that and gives the exit code; else -1. */
int prompt_serve_ssh(int argc, char **argv);

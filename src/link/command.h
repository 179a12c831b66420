/* A link over the standard input and output of a child process. */
#pragma once

#include "link/link.h"

/* `argv` is all that is run: the caller puts the request's command in it. */
struct link *command_link_open(const struct link_request *request, const char *const *argv);

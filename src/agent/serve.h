/* The agent proper: one process for a run on a host, which serves one link at a time. */
#pragma once

#define SERVE_NAME "rankmux-agent"

/* The current directory is `base`/`id`. Returns when it has removed that, or been told to die. */
void serve(const char *base, const char *id, int listener);

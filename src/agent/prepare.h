/* The questions that a supervisor asks of a host before anything starts. Answers go to `out`. */
#pragma once

#include "wire/message.h"

void prepare_task(const struct message *check, struct buf *out);
void prepare_host(const struct wire_prepare *prepare, struct buf *out);

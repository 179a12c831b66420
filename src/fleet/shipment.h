/*
 * One host's share of a `sync`. The manifest goes first; the agent makes the directories and links,
 * and asks for each file whose size or time differs; those follow. Only so much is ever on its way,
 * so memory stays bounded and a kill is not stuck behind it.
 */
#pragma once

#include "fleet/fleet.h"
#include "fleet/manifest.h"

struct shipment {
    const struct manifest *manifest; /* NULL while none is under way */
    struct fleet *fleet;
    int host, serial;

    int listed;
    ints wanted;
    int sent_files, fd, tries;
    struct wire_entry file; /* as it was when `fd` was opened */
    int64_t offset;
    int64_t sent_bytes, wanted_bytes;
    int64_t shown; /* for the caller: when it last told of progress */
    int64_t since_mark;
    int marks; /* that have not come back */
};

/* The files go where `launch` would start. */
void shipment_begin(struct shipment *shipment, const struct manifest *manifest,
                    struct wire_launch launch);

enum shipment_result { SHIPMENT_UNDER_WAY, SHIPMENT_DONE, SHIPMENT_FAILED };

/* Takes a MSG_WANT or a MSG_MARK. */
enum shipment_result shipment_hear(struct shipment *shipment, const struct message *message,
                                   struct error *err);
void shipment_cancel(struct shipment *shipment);

#include "agent/prepare.h"

#include "agent/address.h"
#include "agent/launch.h"
#include "agent/ports.h"

static bool pick(int round, int preferred, int *port, struct error *err)
{
    *port = ports_pick(round, preferred);
    return *port || fail(err, "no TCP port is free");
}

void prepare_task(const struct message *check, struct buf *out)
{
    const struct wire_launch *order = &check->launch;
    struct message reply = {MSG_CHECKED, check->task, .checked.round = order->round};
    struct arena arena = {0};
    struct launch launch;
    struct error err;
    if (launch_resolve(&arena, order, ".", &launch, &err) &&
        (!order->wants_port || pick(order->round, 0, &reply.checked.port, &err))) {
        reply.checked.workspace = launch.workdir;
        reply.checked.notice = launch.notice;
    } else {
        reply.checked.error = err.text;
    }
    message_encode(out, &reply);
    arena_free(&arena);
}

static bool pick_master_port(const struct wire_prepare *prepare, int *port, struct error *err)
{
    if (!prepare->port_stated)
        return pick(prepare->round, prepare->port, port, err);
    *port = prepare->port;
    return ports_demand(prepare->round, prepare->port, err);
}

void prepare_host(const struct wire_prepare *prepare, struct buf *out)
{
    struct message reply = {MSG_PREPARED, .prepared.round = prepare->round};
    struct arena arena = {0};
    struct address address;
    struct error err;
    if (address_choose(&arena, prepare->interface, &address, &err) &&
        (!prepare->master || pick_master_port(prepare, &reply.prepared.port, &err))) {
        reply.prepared.address = address.text;
        if (prepare->interface || address_name_is_loopback(&arena))
            reply.prepared.interface = address.interface;
    } else {
        reply.prepared.error = err.text;
    }
    ports_keep_only(prepare->round);
    message_encode(out, &reply);
    arena_free(&arena);
}

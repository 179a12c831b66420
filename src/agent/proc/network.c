#include "agent/proc/files.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static void add_sockets(struct arena *arena, const char *table, bool listening, sockets *all)
{
    enum { LOCAL_ADDRESS = 1, STATE = 3, INODE = 9 };
    struct arena scratch = {0};
    strings rows = text_split(&scratch, proc_text(&scratch, table), "\n");
    vec_each(row, &rows) {
        if (listening && !strstr(*row, " 0A "))
            continue;
        strings fields = text_split(&scratch, *row, BLANKS);
        const char *colon = fields.len > INODE ? strchr(fields.at[LOCAL_ADDRESS], ':') : NULL;
        if (colon && (!listening || strcmp(fields.at[STATE], "0A") == 0))
            vec_push(arena, all,
                     (struct descriptor){(int)strtol(colon + 1, NULL, 16),
                                         arena_printf(arena, "socket:[%s]", fields.at[INODE])});
    }
    arena_free(&scratch);
}

sockets proc_sockets(struct arena *arena, bool listening)
{
    sockets all = {0};
    add_sockets(arena, "/proc/net/tcp", listening, &all);
    add_sockets(arena, "/proc/net/tcp6", listening, &all);
    return all;
}

ints proc_ports(struct arena *arena, const descriptors *held, const sockets *among)
{
    ints ports = {0};
    vec_each(socket, among) {
        bool holds = false;
        vec_each(descriptor, held)
            holds |= strcmp(descriptor->target, socket->target) == 0;
        vec_each(port, &ports)
            holds &= *port != socket->number;
        if (holds)
            vec_push(arena, &ports, socket->number);
    }
    return ports;
}

const char *proc_port_holder(struct arena *arena, int port)
{
    sockets every = proc_sockets(arena, false), wanted = {0};
    vec_each(socket, &every)
        if (socket->number == port)
            vec_push(arena, &wanted, *socket);
    processes all = proc_list(arena);
    vec_each(process, &all) {
        descriptors held = proc_descriptors(arena, process->pid);
        if (proc_ports(arena, &held, &wanted).len)
            return arena_printf(arena, "pid %d (%s)", process->pid, process->name);
    }
    return NULL;
}

const char *proc_default_route(struct arena *arena)
{
    enum { INTERFACE = 0, METRIC = 6, MASK = 7 };
    const char *best = NULL;
    long best_metric = 0;
    strings rows = text_split(arena, proc_text(arena, "/proc/net/route"), "\n");
    vec_each(row, &rows) {
        strings fields = text_split(arena, *row, BLANKS);
        if (fields.len <= MASK || strcmp(fields.at[MASK], "00000000") != 0)
            continue;
        long metric = strtol(fields.at[METRIC], NULL, 10);
        if (!best || metric < best_metric) {
            best = fields.at[INTERFACE];
            best_metric = metric;
        }
    }
    return best;
}

#include "agent/proc/proc.h"

#include "base/file.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_TABLE = 64 << 20 };

static strings read_rows(struct arena *arena, const char *path)
{
    struct buf table = {0};
    file_read(path, LARGEST_TABLE, &table);
    strings rows = text_split(arena, buf_text(&table), "\n");
    buf_free(&table);
    return rows;
}

/* Adds what /proc/PID/fd would call each socket of `table` whose local port is `port`. */
static void find_sockets(struct arena *arena, const char *table, int port, strings *links)
{
    enum { LOCAL_ADDRESS = 1, INODE = 9 };
    const char *suffix = arena_printf(arena, ":%04X", (unsigned)port);
    strings rows = read_rows(arena, table);
    vec_each(row, &rows) {
        if (!strstr(*row, suffix))
            continue;
        strings fields = text_split(arena, *row, BLANKS);
        if (fields.len > INODE && text_ends(fields.at[LOCAL_ADDRESS], suffix))
            vec_push(arena, links, arena_printf(arena, "socket:[%s]", fields.at[INODE]));
    }
}

static bool holds_any(pid_t pid, const strings *links)
{
    struct arena arena = {0};
    bool found = false;
    const char *dir = arena_printf(&arena, "/proc/%d/fd", pid);
    strings fds = dir_list(&arena, dir);
    vec_each(fd, &fds) {
        char target[64] = "";
        if (readlink(arena_printf(&arena, "%s/%s", dir, *fd), target, sizeof target - 1) > 0)
            vec_each(link, links)
                found |= strcmp(*link, target) == 0;
    }
    arena_free(&arena);
    return found;
}

const char *proc_port_holder(struct arena *arena, int port)
{
    strings links = {0};
    find_sockets(arena, "/proc/net/tcp", port, &links);
    find_sockets(arena, "/proc/net/tcp6", port, &links);
    processes all = proc_list(arena);
    vec_each(process, &all)
        if (holds_any(process->pid, &links))
            return arena_printf(arena, "pid %d (%s)", process->pid, process->name);
    return NULL;
}

const char *proc_default_route(struct arena *arena)
{
    enum { INTERFACE = 0, METRIC = 6, MASK = 7 };
    const char *best = NULL;
    long best_metric = 0;
    strings rows = read_rows(arena, "/proc/net/route");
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

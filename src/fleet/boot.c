#include "fleet/boot.h"

#include "base/embed.h"
#include "base/text.h"
#include "wire/message.h"

#include <inttypes.h>
#include <string.h>

#define UPLOAD_SIGN "RANKMUX-SEND "

EMBED(agent_program, AGENT_PATH);

/*
 * The login shell may be any, so this is one line with no !, backslash or single quote in it. A
 * directory is passed over if it is another user's or a link, forbids programs, or is full; but
 * one that already has this run's files is the only choice. Nothing is sent before the sign, since
 * an rc file might read it. Takes the directories, the id, the program's name, its size, the epoch.
 */
static const char script[] =
    "exec /bin/sh -c '"
    "set -- %s; _i=%s; _a=%s; _s=%zu; _u=rankmux-$(id -u); "
    "for _b; do [ -O \"$_b/$_u/$_i\" ] && set -- \"$_b\"; done; "
    "for _b; do _d=$_b/$_u; _f=$_d/$_a; _t=$_f.$_i; "
    "[ -d \"$_d\" ] || mkdir -p -m 700 \"$_d\" 2>/dev/null; "
    "[ -h \"$_d\" ] && continue; [ -O \"$_d\" ] || continue; "
    "[ -O \"$_f\" ] && [ -x \"$_f\" ] || { "
    "{ head -c $_s /dev/zero >\"$_t\" && chmod 700 \"$_t\" && [ -x \"$_t\" ]; } 2>/dev/null || { "
    "rm -f \"$_t\"; continue; }; "
    "trap : HUP PIPE; echo; echo " UPLOAD_SIGN "$(uname -m); "
    "head -c $_s >\"$_t\" && [ $(wc -c <\"$_t\") -eq $_s ] && mv -f \"$_t\" \"$_f\" || { rm -f "
    "\"$_t\"; exit 1; }; }; "
    "[ -d \"$_d/$_i\" ] || mkdir -m 700 \"$_d/$_i\" 2>/dev/null || continue; "
    "exec \"$_f\" \"$_d\" $_i %d; done; "
    "echo none of \"$@\" has room and allows programs, so name a directory that does as node_dir "
    ">&2; exit 1'";

const char *boot_program(size_t *size)
{
    *size = (size_t)((uintptr_t)agent_program_end - (uintptr_t)agent_program);
    return agent_program;
}

static uint64_t program_hash(void)
{
    static uint64_t hash;
    size_t size;
    const char *program = boot_program(&size);
    if (!hash) {
        hash = UINT64_C(0xcbf29ce484222325); /* FNV-1a: it only has to tell builds apart */
        for (size_t i = 0; i < size; i++)
            hash = (hash ^ (unsigned char)program[i]) * UINT64_C(0x100000001b3);
    }
    return hash;
}

const char *boot_command(struct arena *arena, const char *node_dir, const char *id, int epoch)
{
    const char *places = "/var/tmp /tmp /dev/shm \"$HOME/.cache\"";
    if (node_dir)
        places = arena_printf(arena, "\"%s%s\"", *node_dir == '~' ? "$HOME" : "",
                              node_dir + (*node_dir == '~'));
    size_t size;
    boot_program(&size);
    return arena_printf(arena, script, places, id,
                        arena_printf(arena, "agent-%016" PRIx64, program_hash()), size, epoch);
}

static void pass_over(struct buf *received, struct buf *chatter, size_t len)
{
    buf_add(chatter, received->data, len);
    buf_consume(received, len);
}

enum boot_sign boot_scan(struct buf *received, struct buf *chatter, struct error *err)
{
    enum { LONGEST_SIGN = 128 };
    const char *start = buf_text(received);
    const char *agent = memmem(start, received->len, WIRE_GREETING, strlen(WIRE_GREETING));
    if (agent) {
        pass_over(received, chatter, (size_t)(agent - start));
        buf_consume(received, strlen(WIRE_GREETING));
        return BOOT_AGENT;
    }
    const char *sign = memmem(start, received->len, "\n" UPLOAD_SIGN, strlen("\n" UPLOAD_SIGN));
    const char *end = sign ? strchr(sign + 1, '\n') : NULL;
    if (!end) {
        pass_over(received, chatter, received->len - LESSER(received->len, LONGEST_SIGN));
        return BOOT_NOTHING;
    }
    const char *cpu = sign + strlen("\n" UPLOAD_SIGN);
    pass_over(received, chatter, (size_t)(sign - start));
    buf_consume(received, (size_t)(end - sign) + 1);
    if (text_starts(cpu, AGENT_CPU "\n"))
        return BOOT_UPLOAD;
    error_set(err, "its CPU is %.*s, and this rankmux has an agent only for " AGENT_CPU,
              (int)LESSER(end - cpu, 40), cpu);
    return BOOT_WRONG_CPU;
}

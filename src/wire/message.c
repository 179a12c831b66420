#include "wire/message.h"

#include <limits.h>
#include <string.h>

/* One walk over a message's fields serves both directions: it writes if `out` is set. */
struct codec {
    struct buf *out;
    const char *at, *end;
    struct arena *arena;
    bool bad;
};

static void number(struct codec *c, int64_t *value)
{
    uint64_t bits = 0;
    if (c->out) {
        bits = (uint64_t)*value << 1 ^ (*value < 0 ? UINT64_MAX : 0);
        for (; bits >= 0x80; bits >>= 7)
            buf_putc(c->out, (char)(bits | 0x80));
        buf_putc(c->out, (char)bits);
        return;
    }
    for (int shift = 0; c->at < c->end; shift += 7) {
        unsigned char byte = (unsigned char)*c->at++;
        bits |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
        if (c->at == c->end || shift == 49) { /* 56 bits, so that sums cannot overflow */
            c->bad = true;
            break;
        }
    }
    *value = (int64_t)(bits >> 1 ^ (bits & 1 ? UINT64_MAX : 0));
}

static void integer(struct codec *c, int *value)
{
    int64_t wide = *value;
    number(c, &wide);
    c->bad |= wide < INT_MIN || wide > INT_MAX;
    *value = (int)wide;
}

static void flag(struct codec *c, bool *value)
{
    int64_t wide = *value;
    number(c, &wide);
    *value = wide != 0;
}

static void block(struct codec *c, const char **bytes, size_t *len)
{
    int64_t size = *bytes ? (int64_t)*len + 1 : 0;
    number(c, &size);
    if (size == 0)
        return;
    if (c->out) {
        buf_add(c->out, *bytes, *len);
        buf_putc(c->out, '\0');
    } else if (size < 0 || size > c->end - c->at || c->at[size - 1]) {
        c->bad = true;
    } else {
        *bytes = c->at;
        *len = (size_t)size - 1;
        c->at += size;
    }
}

static void optional_string(struct codec *c, const char **text)
{
    size_t len = *text ? strlen(*text) : 0;
    block(c, text, &len);
}

static void string(struct codec *c, const char **text)
{
    optional_string(c, text);
    if (!*text)
        *text = "";
}

static void edits(struct codec *c, env_edits *list)
{
    int count = list->len;
    integer(c, &count);
    for (int i = 0; i < count && !c->bad; i++) {
        struct env_edit edit = c->out ? list->at[i] : (struct env_edit){0};
        c->bad = !c->out && c->at == c->end;
        integer(c, &edit.op);
        string(c, &edit.name);
        string(c, &edit.value);
        if (!c->out)
            vec_push(c->arena, list, edit);
    }
}

static void launch(struct codec *c, struct wire_launch *m)
{
    integer(c, &m->round);
    string(c, &m->name);
    string(c, &m->script);
    string(c, &m->workdir);
    flag(c, &m->workdir_stated);
    flag(c, &m->fresh_env);
    flag(c, &m->tty);
    flag(c, &m->wants_port);
    edits(c, &m->env);
    number(c, &m->grace);
    number(c, &m->spool_limit);
    number(c, &m->time_left);
    number(c, &m->offset);
    optional_string(c, &m->file_name);
    optional_string(c, &m->file);
    integer(c, &m->gpus);
}

static void entry(struct codec *c, struct wire_entry *m)
{
    string(c, &m->path);
    optional_string(c, &m->target);
    flag(c, &m->directory);
    integer(c, &m->mode);
    number(c, &m->size);
    number(c, &m->seconds);
    number(c, &m->nanoseconds);
    block(c, &m->bytes, &m->len);
}

static void checked(struct codec *c, struct wire_checked *m)
{
    integer(c, &m->round);
    integer(c, &m->port);
    string(c, &m->workspace);
    optional_string(c, &m->notice);
    optional_string(c, &m->error);
}

static void prepare(struct codec *c, struct wire_prepare *m)
{
    integer(c, &m->round);
    optional_string(c, &m->interface);
    flag(c, &m->master);
    integer(c, &m->port);
    flag(c, &m->port_stated);
}

static void prepared(struct codec *c, struct wire_prepared *m)
{
    integer(c, &m->round);
    integer(c, &m->port);
    string(c, &m->address);
    optional_string(c, &m->interface);
    optional_string(c, &m->error);
}

static void report(struct codec *c, struct wire_report *m)
{
    integer(c, &m->phase);
    integer(c, &m->pid);
    integer(c, &m->ending);
    integer(c, &m->code);
    integer(c, &m->signal);
    number(c, &m->started);
    number(c, &m->exited);
    number(c, &m->written);
    string(c, &m->boot);
    optional_string(c, &m->text);
    integer(c, &m->keeper);
}

static void fields(struct codec *c, struct message *m)
{
    integer(c, &m->task);
    integer(c, &m->attempt);
    switch (m->type) {
    case MSG_HELLO:
        string(c, &m->hello.boot);
        number(c, &m->hello.clock);
        break;
    case MSG_PING:
    case MSG_PONG:
        number(c, &m->clock.sent);
        number(c, &m->clock.clock);
        break;
    case MSG_CHECK:
    case MSG_START:
    case MSG_SYNC:
        launch(c, &m->launch);
        break;
    case MSG_CHECKED:
        checked(c, &m->checked);
        break;
    case MSG_PREPARE:
        prepare(c, &m->prepare);
        break;
    case MSG_PREPARED:
        prepared(c, &m->prepared);
        break;
    case MSG_REPORT:
        report(c, &m->report);
        break;
    case MSG_OUTPUT:
        number(c, &m->output.offset);
        number(c, &m->output.time);
        block(c, &m->output.bytes, &m->output.len);
        break;
    case MSG_FOLLOW:
    case MSG_ACK:
    case MSG_GAP:
    case MSG_END:
    case MSG_WRITTEN:
        number(c, &m->span.offset);
        number(c, &m->span.end);
        break;
    case MSG_STOP:
    case MSG_SIGNAL:
        integer(c, &m->signal.number);
        number(c, &m->signal.grace);
        break;
    case MSG_ENTRY:
    case MSG_PIECE:
        entry(c, &m->entry);
        break;
    case MSG_MARK:
        optional_string(c, &m->error);
        break;
    default:
        c->bad = false; /* a type from the future may be laid out in any way */
    }
}

void message_encode(struct buf *out, const struct message *message)
{
    struct message copy = *message;
    size_t start = out->len;
    buf_add(out, (char[WIRE_HEADER]){[4] = (char)message->type, WIRE_VERSION}, WIRE_HEADER);
    fields(&(struct codec){.out = out}, &copy);
    size_t payload = out->len - start - WIRE_HEADER;
    for (size_t i = 0; i < 4; i++)
        out->data[start + i] = (char)(payload >> 8 * i);
}

ssize_t message_decode(const char *bytes, size_t len, struct arena *arena, struct message *message)
{
    if (len < WIRE_HEADER)
        return 0;
    size_t payload = 0;
    for (size_t i = 0; i < 4; i++)
        payload |= (size_t)(unsigned char)bytes[i] << 8 * i;
    if (payload > WIRE_MAX_PAYLOAD || bytes[4] == 0 || bytes[5] == 0)
        return -1;
    if (len - WIRE_HEADER < payload)
        return 0;
    memset(message, 0, sizeof *message);
    message->type = (unsigned char)bytes[4];
    const char *start = bytes + WIRE_HEADER;
    struct codec codec = {.at = start, .end = start + payload, .arena = arena};
    fields(&codec, message);
    return codec.bad ? -1 : (ssize_t)(WIRE_HEADER + payload);
}

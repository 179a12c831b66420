#include "spec/textfile.h"

#include "base/file.h"
#include "base/text.h"
#include "base/utf8.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

static const char *guess_encoding(const char *bytes, size_t len)
{
    if (len >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || (bytes[0] && !bytes[1])))
        return "UTF-16LE";
    if (len >= 2 && (memcmp(bytes, "\xfe\xff", 2) == 0 || (!bytes[0] && bytes[1])))
        return "UTF-16BE";
    return utf8_valid(bytes, len) ? NULL : "WINDOWS-1252";
}

static bool convert(const char *encoding, const char *bytes, size_t len, struct buf *out)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return false;
    size_t room = len * 3, left = room;
    char *from = (char *)bytes, *to = buf_reserve(out, room);
    bool ok = iconv(converter, &from, &len, &to, &left) != (size_t)-1;
    buf_commit(out, room - left);
    iconv_close(converter);
    return ok;
}

static bool is_odd_space(uint32_t code)
{
    return code == 0xa0 || (code >= 0x2000 && code <= 0x200a) || code == 0x202f || code == 0x3000;
}

static bool normalise(const char *text, size_t len, struct buf *out)
{
    for (size_t at = 0; at < len;) {
        uint32_t code;
        int size = utf8_decode(text + at, len - at, &code);
        if (size <= 0 || code == 0)
            return false;
        if (code == '\r')
            buf_puts(out, at + 1 < len && text[at + 1] == '\n' ? "" : "\n");
        else if (is_odd_space(code))
            buf_putc(out, ' ');
        else if (code != 0xfeff && code != 0x200b && code != 0x2060 && code != 0x1a)
            buf_add(out, text + at, (size_t)size);
        at += (size_t)size;
    }
    return true;
}

char *textfile_decode(struct arena *arena, const char *bytes, size_t len, struct error *err)
{
    struct buf utf8 = {0}, out = {0};
    const char *encoding = guess_encoding(bytes, len);
    bool ok = encoding
                  ? convert(encoding, bytes, len, &utf8) && normalise(utf8.data, utf8.len, &out)
                  : normalise(bytes, len, &out);
    buf_free(&utf8);
    char *text = buf_finish(&out, arena);
    if (!ok)
        error_set(err, "this is not a text file; save it as UTF-8");
    return ok ? text : NULL;
}

char *textfile_read(struct arena *arena, const char *path, struct error *err)
{
    struct buf bytes = {0};
    char *text = NULL;
    if (file_read(path, TEXTFILE_MAX, &bytes))
        text = textfile_decode(arena, buf_text(&bytes), bytes.len, err);
    else if (errno == EFBIG)
        error_set(err, "larger than the limit of %s; is it the right file?",
                  size_words(TEXTFILE_MAX).text);
    else
        error_set(err, "%s", strerror(errno));
    buf_free(&bytes);
    if (!text)
        error_locate(err, "%s", path);
    return text;
}

char *textfile_line(char **text)
{
    if (!**text)
        return NULL;
    char *line = *text, *end = strchrnul(line, '\n');
    *text = *end ? end + 1 : end;
    *end = '\0';
    return line;
}

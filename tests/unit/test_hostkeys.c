#include "support.h"

#include "link/hostkeys.h"

static struct bytes key(const char *type, const char *body)
{
    struct buf blob = {0};
    sshdata_add_string(&blob, bytes_of(type));
    sshdata_add_string(&blob, bytes_of(body));
    size_t len = blob.len;
    return (struct bytes){buf_finish(&blob, &scratch), len};
}

/* In `file`, A and B stand for two ed25519 keys, E for an ECDSA one, and ~ for NUL. */
static struct hostkeys known_for(const char *name, const char *file)
{
    struct buf text = {0};
    for (; *file; file++) {
        struct bytes blob =
            key(*file == 'E' ? "ecdsa-sha2-nistp256" : "ssh-ed25519", (char[]){*file, '\0'});
        if (strchr("ABE", *file) && text.len && text.data[text.len - 1] == ' ')
            buf_printf(&text, "%s %s", sshdata_key_type(&scratch, blob),
                       base64_encode(&scratch, blob));
        else
            buf_putc(&text, *file == '~' ? '\0' : *file);
    }
    struct hostkeys known = {name};
    hostkeys_parse(&scratch, &known, (struct bytes){text.data, text.len}, "file");
    buf_free(&text);
    return known;
}

static int verdict(const char *name, const char *file)
{
    struct hostkeys known = known_for(name, file);
    struct error why;
    return hostkeys_judge(&scratch, &known, key("ssh-ed25519", "A"), &why);
}

TEST(names_match_as_they_do_for_ssh)
{
    assert_int_equal(verdict("n1", "n1 A"), HOSTKEY_KNOWN);
    assert_int_equal(verdict("n1", "junk\n# n1 B\nn1 x ***\nx,N1 A comment\r\n"), HOSTKEY_KNOWN);
    assert_int_equal(verdict("node7", "node? A"), HOSTKEY_KNOWN);
    assert_int_equal(verdict("[n1]:2222", "[n*]:2222 A"), HOSTKEY_KNOWN);
    assert_int_equal(verdict("node7", "node*,!node7 A"), HOSTKEY_UNKNOWN);
    assert_int_equal(verdict("n1", "n10 A\n[n1]:2222 A"), HOSTKEY_UNKNOWN);
}

TEST(unknown_changed_and_revoked_are_told_apart)
{
    assert_int_equal(verdict("n1", "n1 B"), HOSTKEY_CHANGED);
    assert_int_equal(verdict("n1", "n1 B\nn1 A"), HOSTKEY_KNOWN);
    assert_int_equal(verdict("n1", "n1 A\n~~~\n@revoked * A"), HOSTKEY_REVOKED);
    assert_int_equal(verdict("n1", "n1 E"), HOSTKEY_UNCHECKABLE);
    assert_int_equal(verdict("n1", "@cert-authority n1 A"), HOSTKEY_UNCHECKABLE);
    assert_int_equal(verdict("n1", "@other n1 A"), HOSTKEY_UNKNOWN);
}

TEST(the_type_on_record_is_asked_for_first)
{
    struct hostkeys known = known_for("n1", "n1 E");
    assert_true(
        text_starts(hostkeys_preference(&scratch, &known), "ecdsa-sha2-nistp256,ssh-ed25519,"));
}

RUN_TESTS(CASE(names_match_as_they_do_for_ssh), CASE(unknown_changed_and_revoked_are_told_apart),
          CASE(the_type_on_record_is_asked_for_first))

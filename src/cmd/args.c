/* Not getopt_long, which takes abbreviations that a later flag would make ambiguous. */
#include "cmd/verb.h"

#include "base/text.h"

#include <string.h>

const char *key_flag(struct arena *arena, const struct key *key)
{
    char *flag = arena_printf(arena, "--%s", key->name);
    for (char *at = flag; (at = strchr(at, '_'));)
        *at = '-';
    return flag;
}

bool verb_takes_key(const struct verb *verb, const struct key *key)
{
    static const char *const ways[] = {"hostfile", "hosts", "exclude", "hostfile_format",
                                       "node_dir", "grace", NULL};
    return verb->takes == TAKES_EXPERIMENT ||
           (verb->takes >= TAKES_HOSTS &&
            (key->scope == SCOPE_SSH || text_index(ways, key->name) >= 0)) ||
           (verb->takes == TAKES_SCRIPT &&
            text_index((const char *[]){"sync", "workdir", "setup", NULL}, key->name) >= 0);
}

static bool find(const struct args *args, const char *name, char letter, struct given *given)
{
    for (const struct flag *flag = args->verb->flags; flag && flag->name; flag++)
        if (name ? key_name_equal(flag->name, name) : flag->letter == letter)
            given->flag = flag;
    for (int i = 0; i < key_count; i++)
        if (verb_takes_key(args->verb, &keys[i]) &&
            (name ? key_name_equal(keys[i].name, name) : keys[i].letter == letter))
            given->key = &keys[i];
    return given->flag || given->key;
}

/* As Python's argparse allows, so that --nnode and --nproc go on working. */
static bool find_shortened(struct args *args, const char *name, struct given *given)
{
    int count = 0;
    for (const struct flag *flag = args->verb->flags;
         (args->verb->takes == TAKES_SCRIPT ||
          (args->verb->takes == TAKES_ANYTHING && strlen(name) >= strlen("num-w"))) &&
         flag->name;
         flag++)
        if (key_name_equal(
                arena_copy(&args->arena, flag->name, LESSER(strlen(name), strlen(flag->name))),
                name) &&
            count++ == 0)
            given->flag = flag;
    return count == 1;
}

static bool unknown(struct args *args, const char *spelling, struct error *err)
{
    const struct verb *verb = args->verb;
    struct speller speller = {spelling + strspn(spelling, "-")};
    for (const struct flag *flag = verb->flags; flag && flag->name; flag++)
        speller_offer(&speller, flag->name);
    for (int i = 0; i < key_count; i++)
        if (verb_takes_key(verb, &keys[i]))
            speller_offer(&speller, key_flag(&args->arena, &keys[i]) + 2);
    if (speller.best)
        return fail(err, "%s has no flag %.80s; did you mean --%s?", verb->name, spelling,
                    speller.best);
    if (verb->takes >= TAKES_COMMAND)
        return fail(err, "%s has no flag %.80s; your program's own go after --", verb->name,
                    spelling);
    return fail(err, "%s has no flag %.80s; see rankmux %s --help", verb->name, spelling,
                verb->name);
}

static bool takes_value(const struct given *given)
{
    return given->flag ? given->flag->argument != NULL : given->key->type != KEY_BOOL;
}

/* `attached` is what followed = or the letter, or NULL. */
static bool finish(struct args *args, struct given given, const char *attached, char ***rest,
                   struct error *err)
{
    const char *next = **rest && strcmp(**rest, "--") != 0 ? **rest : NULL;
    bool unused, spaced = !attached && next &&
                          (takes_value(&given) || (given.key && bool_parse(next, &unused)));
    given.value = spaced ? *(*rest)++ : attached;
    if (!given.value && takes_value(&given))
        return fail(err, "%s needs a value: %s", given.spelling,
                    given.flag ? given.flag->argument : given.key->argument);
    if (given.value && given.flag && !given.flag->argument)
        return fail(err, "%s takes no value", given.spelling);
    if (!given.value)
        given.value = given.key ? "yes" : "";
    vec_push(&args->arena, &args->given, given);
    return true;
}

static bool parse_long(struct args *args, const char *word, char ***rest, struct error *err)
{
    const char *equals = strchrnul(word, '=');
    struct given given = {.spelling = arena_copy(&args->arena, word, (size_t)(equals - word))};
    if (find(args, given.spelling + 2, 0, &given) ||
        find_shortened(args, given.spelling + 2, &given))
        return finish(args, given, *equals ? equals + 1 : NULL, rest, err);
    if (text_starts(word, "--no-") && find(args, word + strlen("--no-"), 0, &given) && given.key &&
        !takes_value(&given))
        return finish(args, given, "no", rest, err);
    return unknown(args, given.spelling, err);
}

static bool parse_short(struct args *args, const char *word, char ***rest, struct error *err)
{
    for (const char *at = word + 1; *at; at++) {
        struct given given = {.spelling = arena_printf(&args->arena, "-%c", *at)};
        if (!find(args, NULL, *at, &given))
            return unknown(args, word, err);
        if (takes_value(&given))
            return finish(args, given, at[1] ? at + 1 : NULL, rest, err);
        if (!finish(args, given, NULL, rest, err))
            return false;
    }
    return true;
}

static bool add_operand(struct args *args, const char *word, struct error *err)
{
    const struct verb *verb = args->verb;
    if (args->operands.len < verb->most_operands)
        vec_push(&args->arena, &args->operands, word);
    else if (verb->takes == TAKES_EXPERIMENT && !strchr(args->operands.at[0], '.'))
        return fail(err, "a command goes after --, as in: rankmux %s -- %.80s %.80s", verb->name,
                    args->operands.at[0], word);
    else if (verb->takes >= TAKES_COMMAND)
        return fail(err, "'%.80s' is one word too many; a command, or more arguments, go after --",
                    word);
    else
        return fail(err, "'%.80s' is one word too many; %ssee rankmux %s --help", word,
                    text_ends(verb->usage, "TEXT")               ? "put the text in quotes; "
                    : find(args, "tasks", 0, &(struct given){0}) ? "tasks go after -t; "
                    : verb->takes                                ? "hosts go after -H or -w; "
                                                                 : "",
                    verb->name);
    return true;
}

static bool names_hosts(const struct verb *verb, const char *word)
{
    return (verb->takes == TAKES_HOSTS || verb->takes == TAKES_COMMAND) && word[0] != '-' &&
           text_ends(word, ".ini");
}

/* As argparse's parse_known_args: the command is the first run of plain words, and the rest is left
 * over. */
static bool is_foreign(struct args *args, const char *word, bool *commanded)
{
    if (word[0] != '-' || !word[1])
        return *commanded;
    *commanded = args->operands.len;
    const char *name =
        word[1] == '-' ? arena_copy(&args->arena, word + 2, strcspn(word + 2, "=")) : NULL;
    return strcmp(word, "--") != 0 && strcmp(word, "--help") != 0 && strcmp(word, "-h") != 0 &&
           (!(find(args, name, word[1], &(struct given){0}) ||
              (name && !args->operands.len && find_shortened(args, name, &(struct given){0}))) ||
            (name && strchr(name, '_')));
}

bool args_parse(struct args *args, char **argv, struct error *err)
{
    bool ok = true, flags_ended = false, commanded = false;
    while (ok && *argv && !args->help) {
        const char *word = *argv++;
        enum takes takes = args->verb->takes;
        flags_ended |= takes == TAKES_SCRIPT && word[0] != '-';
        if ((flags_ended && takes >= TAKES_SCRIPT) ||
            (takes == TAKES_ANYTHING && (flags_ended ? args->words.len && args->operands.len
                                                     : is_foreign(args, word, &commanded))))
            vec_push(&args->arena, &args->words, word);
        else if (!flags_ended && !args->file && names_hosts(args->verb, word))
            args->file = word;
        else if (flags_ended || word[0] != '-' || !word[1])
            ok = add_operand(args, word, err);
        else if (strcmp(word, "--") == 0)
            flags_ended = true;
        else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
            args->help = true;
        else
            ok = (word[1] == '-' ? parse_long : parse_short)(args, word, &argv, err);
    }
    return ok;
}

const char *args_value(const struct args *args, const char *name)
{
    const char *value = NULL;
    vec_each(given, &args->given)
        if (given->flag && strcmp(given->flag->name, name) == 0)
            value = given->value;
    return value;
}

strings args_values(struct args *args, const char *name)
{
    strings values = {0};
    vec_each(given, &args->given)
        if (given->flag && strcmp(given->flag->name, name) == 0)
            vec_push(&args->arena, &values, given->value);
    return values;
}

const char *args_tasks(struct args *args)
{
    strings lists = args_values(args, "tasks");
    return lists.len ? text_join(&args->arena, &lists, ",") : NULL;
}

const char *args_operand(const struct args *args, int index)
{
    return index < args->operands.len ? args->operands.at[index] : NULL;
}

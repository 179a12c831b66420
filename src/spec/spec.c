#include "spec/spec.h"

#include "base/file.h"
#include "base/template.h"
#include "base/text.h"
#include "spec/apply.h"
#include "spec/hostline.h"
#include "spec/hosts.h"
#include "spec/inifile.h"
#include "spec/textfile.h"
#include "spec/value.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void spec_add_flag(struct arena *arena, struct spec_input *input, const struct key *key,
                   const char *spelling, const char *value)
{
    vec_push(arena, &input->flags,
             (struct setting){.section = key->scope == SCOPE_SSH ? SECTION_SSH : SECTION_EXPERIMENT,
                              .key = key->name,
                              .value = value,
                              .origin = spelling,
                              .from_flag = true});
}

static bool gather(struct arena *arena, const struct spec_input *input, settings *list,
                   struct error *err)
{
    if (input->file) {
        char *text = textfile_read(arena, input->file, err);
        if (!text || !inifile_parse(arena, text, input->file, list, err))
            return false;
    }
    vec_each(flag, &input->flags)
        vec_push(arena, list, *flag);
    vec_each(text, &input->overrides) {
        struct setting setting = {.from_flag = true};
        setting.origin = arena_printf(arena, "--set %.*s", (int)strcspn(*text, "="), *text);
        if (!setting_read_override(arena, *text, list, &setting, err))
            return fail_at(err, "%s", setting.origin);
        vec_push(arena, list, setting);
    }
    return true;
}

static const char *directory_of(struct arena *arena, const struct spec_input *input)
{
    const char *slash = input->file ? strrchr(input->file, '/') : NULL;
    if (!slash || text_starts(input->file, "/dev/")) /* a pipe has no directory */
        return input->cwd;
    return path_resolve(arena, input->cwd,
                        arena_copy(arena, input->file, (size_t)GREATER(slash - input->file, 1)));
}

/* The script, the module or the program, whichever says most. */
static const char *telling_word(const strings *words)
{
    for (int i = 0; i < words->len; i++) {
        if (text_ends(words->at[i], ".py") || text_ends(words->at[i], ".sh"))
            return strchr(words->at[i], ' ') ? words->at[0] : words->at[i];
        if (i == 1 && i + 1 < words->len && strcmp(words->at[i], "-m") == 0)
            return words->at[i + 1];
    }
    return words->len ? words->at[0] : "";
}

static const char *default_name(struct arena *arena, const struct spec_input *input,
                                const struct role *role)
{
    strings words = role->command ? text_split(arena, role->command, BLANKS "\n") : input->words;
    const char *path = input->file ? input->file : telling_word(&words);
    const char *slash = strrchr(path, '/');
    path = slash ? slash + 1 : path;
    path += strspn(path, ".-");
    const char *dot = strrchr(path, '.');
    char *name =
        arena_copy(arena, path, LESSER(dot ? (size_t)(dot - path) : strlen(path), MAX_NAME));
    for (char *at = name; *(at += strspn(at, LETTERS DIGITS "_-"));)
        *at = '_';
    return strpbrk(name, LETTERS DIGITS) ? name : "run";
}

static bool is_assignment(const char *word)
{
    size_t len = strspn(word, LETTERS DIGITS "_.+~@/");
    return len && word[len] == '=';
}

/* An indented lr=0.1 is a shell line of its own: the program would lose it, and its exit code. */
static const char *find_stray_argument(struct arena *arena, const char *command)
{
    strings lines = text_split(arena, command, "\n");
    for (int i = 1; i < lines.len && !strstr(command, "<<"); i++) {
        strings words = text_split(arena, lines.at[i], BLANKS);
        bool assignments = words.len > 0;
        vec_each(word, &words)
            assignments &= is_assignment(*word);
        if (assignments &&
            (i == lines.len - 1 || words.at[0][variable_name_length(words.at[0])] != '='))
            return lines.at[i];
    }
    return NULL;
}

static bool check_command(struct arena *arena, const struct role *role, struct error *err)
{
    const char *stray = find_stray_argument(arena, role->command),
               *inside = value_unquote(arena, role->command);
    if (stray)
        return fail(err,
                    "'%.80s' would be a shell line of its own; if it is an argument, end the line "
                    "above it with \\",
                    stray);
    if (inside != role->command && strchr(inside, ' ') && !strchr("/$~", *inside))
        return fail(
            err, "the shell would take all that is in the quotes for a program's name; drop them");
    return true;
}

static bool check_words(const strings *words, struct error *err)
{
    const char *program = words->at[0];
    if (words->len == 1 && strchr(program, ' ') && program[0] != '/' && access(program, F_OK) != 0)
        return fail(err,
                    "words after -- go to no shell; for a shell command, write --command '%.80s'",
                    program);
    if (variable_name_length(program) && program[variable_name_length(program)] == '=')
        return fail(
            err, "words after -- go to no shell; to set a variable, write -e %.80s before the --",
            program);
    return true;
}

static bool check_role(struct arena *arena, const struct spec_input *input, const struct role *role,
                       struct error *err)
{
    const char *header = pairs_get(&role->origins, "role");
    if (!role->command && !input->words.len && header)
        return fail(err, "%s: role %s has no command; add command = ...", header, role->name);
    if (!role->command && !input->words.len && input->file)
        return fail(err, "%s: there is no command; add command = ... to [experiment]", input->file);
    if (!role->command && !input->words.len)
        return fail(err, "nothing to run; name an experiment file, or put a command after --");
    if (role->command && !check_command(arena, role, err))
        return fail_at(err, "%s", pairs_get(&role->origins, "command"));
    if (!role->command && !check_words(&input->words, err))
        return false;
    strings unset = text_split(arena, role->unset ? role->unset : "", BLANKS ",");
    vec_each(name, &unset)
        if (!variable_name_valid(*name))
            return fail(err, "%s: '%.80s' is no variable's name",
                        pairs_get(&role->origins, "unset"), *name);
    return true;
}

static bool check_keys(const struct experiment *experiment, struct error *err)
{
    const pairs *origins = &experiment->origins;
    const struct ssh_options *ssh = &experiment->ssh;
    const char *node_dir = experiment->node_dir;
    if (!name_valid(experiment->name))
        return fail(err, "%s: a name is up to %d letters, digits, _ and -, which '%.80s' is not",
                    pairs_get(origins, "name"), MAX_NAME, experiment->name);
    if (node_dir && !(strchr("/~$", *node_dir) &&
                      text_only(node_dir + (*node_dir == '~'), LETTERS DIGITS "_-+./${}")))
        return fail(
            err, "%s: node_dir starts with /, ~/ or $NAME, and has only letters, digits and _-+./",
            pairs_get(origins, "node_dir"));
    if (ssh->user && !hostline_check_user(ssh->user, err))
        return fail_at(err, "%s", pairs_get(origins, "user"));
    if (ssh->identity && access(ssh->identity, R_OK) != 0)
        return fail(err, "%s: %s: %s", pairs_get(origins, "identity"), ssh->identity,
                    strerror(errno));
    if (ssh->config && access(ssh->config, R_OK) != 0)
        return fail(err, "%s: %s: %s", pairs_get(origins, "config"), ssh->config, strerror(errno));
    if (ssh->jump && (ssh->jump[0] == '-' || strstr(ssh->jump, ",-") ||
                      !text_only(ssh->jump, LETTERS DIGITS "._-@:,[]/")))
        return fail(err, "%s: jump must be [user@]host[:port], or a comma list of them",
                    pairs_get(origins, "jump"));
    return true;
}

static const char *shortened(const char *path, const char *cwd)
{
    size_t len = strlen(cwd);
    return strncmp(path, cwd, len) == 0 && path[len] == '/' ? path + len + 1 : path;
}

static bool is_regular_file(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

static bool load_hosts(struct arena *arena, const char *cwd, struct experiment *experiment,
                       struct error *err)
{
    const pairs *origins = &experiment->origins;
    if (experiment->hostfile) {
        char *text = textfile_read(arena, experiment->hostfile, err);
        if (!text && strpbrk(strrchr(experiment->hostfile, '/'), ",[:"))
            error_set(err, "%s; a list of hosts goes in -w, or the key hosts", err->text);
        if (!text)
            return fail_at(err, "%s: hostfile", pairs_get(origins, "hostfile"));
        if (!hosts_parse_file(arena, experiment, text, shortened(experiment->hostfile, cwd), err))
            return false;
    } else if (!hosts_parse_list(arena, experiment,
                                 experiment->host_list ? experiment->host_list : "localhost",
                                 pairs_get(origins, "hosts"), err)) {
        return false;
    }
    if (experiment->host_list && is_regular_file(experiment->host_list))
        vec_push(
            arena, &experiment->notices,
            arena_printf(
                arena,
                "'%s' is taken for a host; for the file of that name, use -H or the key hostfile",
                experiment->host_list));
    const char *origin = pairs_get(origins, "exclude");
    if (experiment->exclude &&
        !hosts_exclude(arena, experiment, experiment->exclude, text_starts(origin, "-"), err))
        return fail_at(err, "%s", origin);
    if (!experiment->launcher)
        experiment->launcher = experiment->hostfile || experiment->host_list ? "ssh" : "local";
    return true;
}

static bool load_variables(struct arena *arena, const struct spec_input *input,
                           struct experiment *experiment, struct error *err)
{
    bool keep_all = false;
    vec_each(host, &experiment->hosts)
        keep_all |= host_is_local(experiment, host);
    pairs caller = {0};
    for (char **entry = input->environment; *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        if (!equals || equals == *entry)
            continue;
        struct pair variable = {arena_copy(arena, *entry, (size_t)(equals - *entry)), equals + 1};
        vec_push(arena, &caller, variable);
        if (keep_all || experiment_forwards(experiment, variable.name))
            vec_push(arena, &experiment->caller_env, variable);
    }
    vec_each(text, &input->variables) {
        const char *equals = strchrnul(*text, '=');
        const char *name = arena_copy(arena, *text, (size_t)(equals - *text));
        const char *value = *equals ? equals + 1 : pairs_get(&caller, name);
        if (!variable_name_valid(name))
            return fail(err, "-e: '%.80s' is no variable's name; write -e NAME=VALUE", name);
        if (!value)
            return fail(err, "-e %s: it is not set here; export it, or write -e %s=VALUE", name,
                        name);
        pairs_set(arena, &experiment->flag_env, name, value);
    }
    return true;
}

bool spec_load(struct arena *arena, const struct spec_input *input, struct experiment *experiment,
               struct error *err)
{
    settings list = {0};
    *experiment = (struct experiment){.dir = directory_of(arena, input), .words = input->words};
    if (!gather(arena, input, &list, err) ||
        !settings_apply(arena, &list, input->cwd, experiment, err))
        return false;
    vec_each(role, &experiment->roles)
        if (!check_role(arena, input, role, err))
            return false;
    if (!experiment->name)
        experiment->name = default_name(arena, input, experiment->roles.at);
    if (!experiment->framework)
        experiment->framework = key_find("framework")->fallback;
    return check_keys(experiment, err) && load_hosts(arena, input->cwd, experiment, err) &&
           load_variables(arena, input, experiment, err);
}

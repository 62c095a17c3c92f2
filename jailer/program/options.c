#include "jailer/program/options.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"

#define DEFAULT_BASE "/srv/jailer"
#define DEFAULT_OPEN_FILES 2048
/* To setresuid() and its kin, the next number means "stay root". */
#define USER_ID_MAX (UINT32_MAX - 1)

/* Each of these takes a flag's value. `field` is the member that the flag's row names. */
typedef int parser(struct options *options, void *field, const char *value, struct error *err);

static int parse_switch(struct options *options, void *field, const char *value, struct error *err)
{
    (void)options, (void)value, (void)err;
    *(bool *)field = true;
    return 0;
}

static int parse_path(struct options *options, void *field, const char *value, struct error *err)
{
    (void)options;
    *(const char **)field = value;
    return value[0] ? 0 : error_set(err, EINVAL, "the path is empty");
}

static int parse_id(struct options *options, void *field, const char *value, struct error *err)
{
    if (!text_is_name(value, OPTIONS_ID_MAX, "-"))
        return error_set(err, EINVAL, "an id has 1 to %d letters, digits and hyphens",
                         OPTIONS_ID_MAX);
    return parse_path(options, field, value, err);
}

static int parse_user(struct options *options, void *field, const char *value, struct error *err)
{
    uint64_t number;

    (void)options;
    if (!text_to_number(value, USER_ID_MAX, &number))
        return error_set(err, EINVAL, "it must be a number from 0 to %u", USER_ID_MAX);
    *(id_t *)field = (id_t)number;
    return 0;
}

static int parse_version(struct options *options, void *field, const char *value, struct error *err)
{
    uint64_t number;

    (void)options;
    if (!text_to_number(value, 2, &number) || number == 0)
        return error_set(err, EINVAL, "it must be 1 or 2");
    *(unsigned *)field = (unsigned)number;
    return 0;
}

static int parse_parent(struct options *options, void *field, const char *value, struct error *err)
{
    char framed[OPTIONS_VALUE_MAX + sizeof "//"];

    (void)options;
    text_format(framed, sizeof framed, "/%s/", value);
    if (value[0] == '/' || strstr(framed, "/./") || strstr(framed, "/../"))
        return error_set(err, EINVAL, "it must be a relative path without \".\" or \"..\"");
    *(const char **)field = value;
    return 0;
}

static int parse_setting(struct options *options, void *field, const char *value, struct error *err)
{
    struct cgroup_setting *setting = (struct cgroup_setting *)field + options->setting_count;
    int file = (int)strcspn(value, "="), controller = (int)strcspn(value, ".");

    if (options->setting_count == OPTIONS_SETTINGS_MAX)
        return error_set(err, E2BIG, "the limit is %d settings", OPTIONS_SETTINGS_MAX);
    if (!value[file] || !value[file + 1])
        return error_set(err, EINVAL, "it must have the form FILE=VALUE");
    if (!text_format(setting->file, sizeof setting->file, "%.*s", file, value) ||
        !text_is_name(setting->file, OPTIONS_SETTING_FILE_MAX, "._-") || controller == 0 ||
        controller + 1 >= file)
        return error_set(err, EINVAL, "a file is named CONTROLLER.NAME, in at most %d bytes",
                         OPTIONS_SETTING_FILE_MAX);
    text_format(setting->controller, sizeof setting->controller, "%.*s", controller, value);
    setting->value = value + file + 1;
    options->setting_count++;
    return 0;
}

/* The first always applies, and each later one only once it is given. */
static const struct resource_limit default_limits[OPTIONS_LIMIT_KINDS] = {
    {"no-file", RLIMIT_NOFILE, DEFAULT_OPEN_FILES},
    {"fsize", RLIMIT_FSIZE},
};

static int parse_limit(struct options *options, void *field, const char *value, struct error *err)
{
    struct resource_limit *limits = field;

    for (size_t i = 0; i < OPTIONS_LIMIT_KINDS; i++) {
        const char *rest = text_after(value, limits[i].name);
        uint64_t number;

        if (rest && rest[0] == '=' && text_to_number(rest + 1, UINT64_MAX, &number)) {
            limits[i].value = number;
            options->limit_count = MAX(options->limit_count, i + 1);
            return 0;
        }
    }
    return error_set(err, EINVAL, "it must be no-file=NUMBER or fsize=NUMBER");
}

#define FIELD(member) offsetof(struct options, member)

static const struct flag {
    const char *name;
    const char *value; /* what the help calls it; NULL if the flag takes none */
    enum {
        OPTIONAL,
        REQUIRED,
        REPEATED,
    } use;
    parser *parse;
    size_t field;
    const char *help;
} flags[] = {
    {"--id", "ID", REQUIRED, parse_id, FIELD(id), "the name of the jail and of the VM"},
    {"--exec-file", "PATH", REQUIRED, parse_path, FIELD(exec_file), "the static program to run"},
    {"--uid", "NUMBER", REQUIRED, parse_user, FIELD(uid), "the user that it runs as"},
    {"--gid", "NUMBER", REQUIRED, parse_user, FIELD(gid), "its only group"},
    {"--chroot-base-dir", "PATH", OPTIONAL, parse_path, FIELD(base),
     "the folder of all jails (default " DEFAULT_BASE ")"},
    {"--netns", "PATH", OPTIONAL, parse_path, FIELD(netns), "a network namespace to join"},
    {"--daemonize", NULL, OPTIONAL, parse_switch, FIELD(daemonize),
     "run it in the background, on /dev/null"},
    {"--new-pid-ns", NULL, OPTIONAL, parse_switch, FIELD(new_pid_ns),
     "run it as PID 1 of a new namespace"},
    {"--resource-limit", "NAME=NUMBER", REPEATED, parse_limit, FIELD(limits),
     "no-file (default 2048), or fsize in bytes"},
    {"--cgroup", "FILE=VALUE", REPEATED, parse_setting, FIELD(settings),
     "a setting for the cgroup PARENT/ID"},
    {"--cgroup-version", "NUMBER", OPTIONAL, parse_version, FIELD(cgroup_version),
     "1 (the default) or 2"},
    {"--parent-cgroup", "PARENT", OPTIONAL, parse_parent, FIELD(parent_cgroup),
     "a relative path (default: the program's name)"},
};

static const struct flag *find_flag(const char *word)
{
    for (size_t i = 0; i < ARRAY_LEN(flags); i++) {
        if (strcmp(word, flags[i].name) == 0)
            return &flags[i];
    }
    return NULL;
}

/* `next` is the word after the flag, or NULL. */
static int take_flag(struct options *options, const struct flag *flag, const char *next,
                     struct error *err)
{
    if (flag->value && (!next || text_after(next, "--")))
        return error_set(err, EINVAL, "%s needs a value", flag->name);
    if (flag->value && strlen(next) > OPTIONS_VALUE_MAX)
        return error_set(err, E2BIG, "%s takes at most %d bytes", flag->name, OPTIONS_VALUE_MAX);
    if (flag->parse(options, (char *)options + flag->field, next, err) < 0)
        return error_wrap(err, "%s \"%.80s\"", flag->name, next);
    return 0;
}

static int take_flags(struct options *options, char *const *words, size_t count, struct error *err)
{
    bool seen[ARRAY_LEN(flags)] = {0};

    for (size_t at = 0; at < count;) {
        const struct flag *flag = find_flag(words[at]);

        if (!flag)
            return error_set(err, EINVAL, "\"%.80s\" is not an option", words[at]);
        if (seen[flag - flags] && flag->use != REPEATED)
            return error_set(err, EINVAL, "%s is given twice", flag->name);
        seen[flag - flags] = true;
        TRY(take_flag(options, flag, at + 1 < count ? words[at + 1] : NULL, err));
        at += flag->value ? 2 : 1;
    }
    for (size_t i = 0; i < ARRAY_LEN(flags); i++) {
        if (flags[i].use == REQUIRED && !seen[i])
            return error_set(err, EINVAL, "%s is required", flags[i].name);
    }
    return 0;
}

/* `count` if the word is not there. */
static size_t position(char *const *words, size_t count, const char *word)
{
    size_t at = 0;

    while (at < count && strcmp(words[at], word) != 0)
        at++;
    return at;
}

int options_parse(struct options *options, char *const *words, size_t count, struct error *err)
{
    size_t own = position(words, count, "--"), skipped = MIN(own + 1, count);

    *options = (struct options){.base = DEFAULT_BASE,
                                .cgroup_version = 1,
                                .limit_count = 1,
                                .forwarded = words + skipped,
                                .forwarded_count = count - skipped};
    memcpy(options->limits, default_limits, sizeof default_limits);
    if (position(words, own, "--help") < own || position(words, own, "-h") < own)
        options->action = OPTIONS_HELP;
    else if (position(words, own, "--version") < own)
        options->action = OPTIONS_VERSION;
    if (options->action != OPTIONS_RUN)
        return 0;

    if (options->forwarded_count > OPTIONS_FORWARDED_MAX)
        return error_set(err, E2BIG, "at most %d arguments may follow --", OPTIONS_FORWARDED_MAX);
    return take_flags(options, words, own, err);
}

void options_print_help(FILE *out)
{
    static const char *const notes[] = {
        [OPTIONAL] = "", [REQUIRED] = "; required", [REPEATED] = "; repeatable"};

    fputs("Usage: dayfly-jailer OPTION... [-- ARGUMENT...]\n"
          "Runs a VMM without privileges, with BASE/NAME/ID/root as its root. NAME is the\n"
          "program's file name. The program is given --id, start times and the ARGUMENTs.\n\n",
          out);
    for (const struct flag *flag = flags; flag < flags + ARRAY_LEN(flags); flag++) {
        char form[32];

        text_format(form, sizeof form, "%s %s", flag->name, flag->value ? flag->value : "");
        fprintf(out, "  %-30s%s%s\n", form, flag->help, notes[flag->use]);
    }
    fputs("  --version, --help\n\n"
          "Example:\n"
          "  dayfly-jailer --id vm1 --exec-file /usr/local/bin/dayfly-vmm --uid 123 --gid 100\n",
          out);
}

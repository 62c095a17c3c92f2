#include "jailer/program/options.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/flags.h"
#include "base/text.h"

#define DEFAULT_BASE "/srv/jailer"
#define DEFAULT_OPEN_FILES 2048
/* The largest valid id. To setresuid() and similar calls, the next number is -1, which would leave
 * the process as root. */
#define USER_ID_MAX (UINT32_MAX - 1)

static struct options parsed;

static int parse_path(void *field, const char *value, struct error *err)
{
    *(const char **)field = value;
    return value[0] ? 0 : error_set(err, EINVAL, "the path is empty");
}

static int parse_id(void *field, const char *value, struct error *err)
{
    if (!text_is_name(value, OPTIONS_ID_MAX, "-"))
        return error_set(err, EINVAL, "an id has 1 to %d letters, digits and hyphens",
                         OPTIONS_ID_MAX);
    return parse_path(field, value, err);
}

static int parse_user(void *field, const char *value, struct error *err)
{
    uint64_t number;

    if (!text_to_number(value, USER_ID_MAX, &number))
        return error_set(err, EINVAL, "it must be a number from 0 to %u", USER_ID_MAX);
    *(id_t *)field = (id_t)number;
    return 0;
}

static int parse_version(void *field, const char *value, struct error *err)
{
    uint64_t number;

    if (!text_to_number(value, 2, &number) || number == 0)
        return error_set(err, EINVAL, "it must be 1 or 2");
    *(unsigned *)field = (unsigned)number;
    return 0;
}

static int parse_parent(void *field, const char *value, struct error *err)
{
    char framed[OPTIONS_VALUE_MAX + sizeof "//"];

    text_format(framed, sizeof framed, "/%s/", value);
    if (value[0] == '/' || strstr(framed, "/./") || strstr(framed, "/../"))
        return error_set(err, EINVAL, "it must be a relative path without \".\" or \"..\"");
    *(const char **)field = value;
    return 0;
}

static int parse_setting(void *field, const char *value, struct error *err)
{
    struct cgroup_setting *setting = (struct cgroup_setting *)field + parsed.setting_count;
    int file = (int)strcspn(value, "="), controller = (int)strcspn(value, ".");

    if (parsed.setting_count == OPTIONS_SETTINGS_MAX)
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
    parsed.setting_count++;
    return 0;
}

/* The first limit always applies. A later one applies only if the command line sets it. */
static const struct resource_limit default_limits[OPTIONS_LIMIT_KINDS] = {
    {"no-file", RLIMIT_NOFILE, DEFAULT_OPEN_FILES},
    {"fsize", RLIMIT_FSIZE},
};

static int parse_limit(void *field, const char *value, struct error *err)
{
    struct resource_limit *limits = field;

    for (size_t i = 0; i < OPTIONS_LIMIT_KINDS; i++) {
        const char *rest = text_after(value, limits[i].name);
        uint64_t number;

        if (rest && rest[0] == '=' && text_to_number(rest + 1, UINT64_MAX, &number)) {
            limits[i].value = number;
            parsed.limit_count = MAX(parsed.limit_count, i + 1);
            return 0;
        }
    }
    return error_set(err, EINVAL, "it must be no-file=NUMBER or fsize=NUMBER");
}

static const struct flag flags[] = {
    {"id", FLAG_CUSTOM, &parsed.id, "ID", "the name of the jail and of the VM", .parse = parse_id,
     .use = FLAG_REQUIRED},
    {"exec-file", FLAG_CUSTOM, &parsed.exec_file, "PATH", "the static program to run",
     .parse = parse_path, .use = FLAG_REQUIRED},
    {"uid", FLAG_CUSTOM, &parsed.uid, "NUMBER", "the user that it runs as", .parse = parse_user,
     .use = FLAG_REQUIRED},
    {"gid", FLAG_CUSTOM, &parsed.gid, "NUMBER", "its only group", .parse = parse_user,
     .use = FLAG_REQUIRED},
    {"chroot-base-dir", FLAG_CUSTOM, &parsed.base, "PATH",
     "the folder of all jails (default " DEFAULT_BASE ")", .parse = parse_path},
    {"netns", FLAG_CUSTOM, &parsed.netns, "PATH", "a network namespace to join",
     .parse = parse_path},
    {"daemonize", FLAG_SWITCH, &parsed.daemonize, NULL, "run it in the background, on /dev/null"},
    {"new-pid-ns", FLAG_SWITCH, &parsed.new_pid_ns, NULL, "run it as PID 1 of a new namespace"},
    {"resource-limit", FLAG_CUSTOM, parsed.limits, "NAME=NUMBER",
     "no-file (default 2048), or fsize in bytes", .parse = parse_limit, .use = FLAG_REPEATABLE},
    {"cgroup", FLAG_CUSTOM, parsed.settings, "FILE=VALUE", "a setting for the cgroup PARENT/ID",
     .parse = parse_setting, .use = FLAG_REPEATABLE},
    {"cgroup-version", FLAG_CUSTOM, &parsed.cgroup_version, "NUMBER", "1 (the default) or 2",
     .parse = parse_version},
    {"parent-cgroup", FLAG_CUSTOM, &parsed.parent_cgroup, "PARENT",
     "a relative path (default: the program's name)", .parse = parse_parent},
    {0},
};

static int take_flags(struct options *options, char *const *words, size_t count, struct error *err)
{
    struct flag_parser parser = {flags, words, count, .refuses_repeats = true,
                                 .separate_value_max = OPTIONS_VALUE_MAX};

    parsed = *options;

    int stop = flags_parse(&parser, err);
    TRY(stop);
    if (stop != FLAGS_END)
        return error_set(err, EINVAL, "\"%.80s\" is not an option", parser.word);
    *options = parsed;
    return flags_check_required(&parser, err);
}

/* Returns the index of `word`, or `count` if it is absent. */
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

void options_print_help(void)
{
    puts("Usage: dayfly-jailer OPTION... [-- ARGUMENT...]\n"
         "Runs a VMM without privileges, with BASE/NAME/ID/root as its root. NAME is the\n"
         "program's file name. The program is given --id, start times and the ARGUMENTs.\n");
    flags_print(flags, 29);
    puts("  --version, --help\n\n"
         "Example:\n"
         "  dayfly-jailer --id vm1 --exec-file /usr/local/bin/dayfly-vmm --uid 123 --gid 100");
}

#include "base/text.h"
#include "jailer/program/options.h"
#include "tests/unit/test.h"

#define REQUIRED "--id vm-1 --exec-file /bin/vmm --uid 123 --gid 100"

static struct options options;

/* Parses a command line split at each space. Two spaces in a row give an empty argument. */
static int parse(const char *line)
{
    static char text[16 * KIB], *words[1024];
    size_t count = 0;

    ck_assert(text_copy(text, sizeof text, line));
    for (char *rest = text; rest;)
        words[count++] = strsep(&rest, " ");
    return options_parse(&options, words, count, &err);
}

TEST(the_defaults_are_those_of_firecrackers_jailer)
{
    assert_ok(parse(REQUIRED));
    ck_assert_int_eq(options.action, OPTIONS_RUN);
    ck_assert_str_eq(options.id, "vm-1");
    ck_assert_str_eq(options.exec_file, "/bin/vmm");
    ck_assert_str_eq(options.base, "/srv/jailer");
    ck_assert(options.uid == 123 && options.gid == 100 && options.cgroup_version == 1);
    ck_assert(!options.netns && !options.parent_cgroup);
    ck_assert(!options.daemonize && !options.new_pid_ns);
    ck_assert(options.setting_count == 0 && options.forwarded_count == 0);
    ck_assert_int_eq(options.limit_count, 1);
    ck_assert(options.limits[0].resource == RLIMIT_NOFILE && options.limits[0].value == 2048);
}

TEST(each_flag_is_taken)
{
    assert_ok(parse(REQUIRED " --daemonize --chroot-base-dir /b --netns /n --cgroup-version 2"
                             " --parent-cgroup a/..b --new-pid-ns"));
    ck_assert(options.daemonize && options.new_pid_ns && options.cgroup_version == 2);
    ck_assert_str_eq(options.base, "/b");
    ck_assert_str_eq(options.netns, "/n");
    ck_assert_str_eq(options.parent_cgroup, "a/..b");
}

TEST(a_setting_is_split_at_its_first_dot_and_its_first_equals_sign)
{
    assert_ok(parse(REQUIRED " --cgroup cpu.shares=2 --cgroup io.bfq.weight=rbps=1.5"));
    ck_assert_int_eq(options.setting_count, 2);
    ck_assert_str_eq(options.settings[0].file, "cpu.shares");
    ck_assert_str_eq(options.settings[1].controller, "io");
    ck_assert_str_eq(options.settings[1].file, "io.bfq.weight");
    ck_assert_str_eq(options.settings[1].value, "rbps=1.5");
}

TEST(the_last_value_of_a_resource_limit_counts)
{
    assert_ok(parse(REQUIRED " --resource-limit no-file=1 --resource-limit fsize=0"
                             " --resource-limit no-file=7"));
    ck_assert_int_eq(options.limit_count, 2);
    ck_assert_int_eq(options.limits[0].value, 7);
    ck_assert(options.limits[1].resource == RLIMIT_FSIZE && options.limits[1].value == 0);
}

TEST(words_after_the_separator_are_only_forwarded)
{
    assert_ok(parse(REQUIRED " -- --help -- --version"));
    ck_assert_int_eq(options.action, OPTIONS_RUN);
    ck_assert_int_eq(options.forwarded_count, 3);
    ck_assert_str_eq(options.forwarded[0], "--help");
    ck_assert_str_eq(options.forwarded[2], "--version");
}

TEST(help_and_version_outrank_mistakes)
{
    assert_ok(parse("--wrong --version"));
    ck_assert_int_eq(options.action, OPTIONS_VERSION);
    assert_ok(parse("--version --id -h"));
    ck_assert_int_eq(options.action, OPTIONS_HELP);
}

static const struct {
    const char *line, *complaint;
} mistakes[] = {
    {"--exec-file f --uid 1 --gid 1", "--id is required"},
    {"--id a --uid 1 --gid 1", "--exec-file is required"},
    {"--id a --exec-file f --gid 1", "--uid is required"},
    {"--id a --exec-file f --uid 1 -- --gid 1", "--gid is required"},
    {"--id a --id a", "--id is given twice"},
    {"--id", "--id needs a value"},
    {"--id --daemonize", "--id needs a value"},
    {"--id -- a", "--id needs a value"},
    {"--id=a", "is not an option"},
    {"--daemon", "is not an option"},
    {"--daemonize yes", "\"yes\" is not an option"},
    {"--id ", "letters, digits and hyphens"},
    {"--id ..", "letters, digits and hyphens"},
    {"--id a/b", "letters, digits and hyphens"},
    {"--id a_b", "letters, digits and hyphens"},
    {"--chroot-base-dir ", "empty"},
    {"--uid -1", "must be a number"},
    {"--uid root", "must be a number"},
    {"--uid 4294967295", "must be a number"},
    {"--gid 4294967296", "must be a number"},
    {"--cgroup-version 0", "1 or 2"},
    {"--cgroup-version 3", "1 or 2"},
    {"--parent-cgroup /a", "relative"},
    {"--parent-cgroup ..", "relative"},
    {"--parent-cgroup a/../b", "relative"},
    {"--parent-cgroup ./a", "relative"},
    {"--cgroup cpu.shares", "FILE=VALUE"},
    {"--cgroup cpu.shares=", "FILE=VALUE"},
    {"--cgroup tasks=1.5", "CONTROLLER.NAME"},
    {"--cgroup cpu.=1", "CONTROLLER.NAME"},
    {"--cgroup =1", "CONTROLLER.NAME"},
    {"--cgroup ..=1", "CONTROLLER.NAME"},
    {"--cgroup cpu.a/../../b=1", "CONTROLLER.NAME"},
    {"--resource-limit nproc=1", "no-file=NUMBER"},
    {"--resource-limit fsize", "no-file=NUMBER"},
    {"--resource-limit fsizes=1", "no-file=NUMBER"},
    {"--resource-limit fsize=18446744073709551616", "no-file=NUMBER"},
};

TEST_EACH(a_mistake_is_named, mistakes)
{
    assert_fails(parse(mistakes[row].line), EINVAL, mistakes[row].complaint);
}

static const struct {
    const char *head, *unit, *tail;
    size_t most;
    const char *complaint;
} limits[] = {
    {"--exec-file f --uid 1 --gid 1 --id ", "a", "", OPTIONS_ID_MAX, "1 to 64"},
    {REQUIRED " --parent-cgroup ", "a", "", OPTIONS_VALUE_MAX, "at most 4095"},
    {REQUIRED " --cgroup a.", "b", "=1", OPTIONS_SETTING_FILE_MAX - 2, "at most 63"},
    {REQUIRED, " --cgroup a.b=1", "", OPTIONS_SETTINGS_MAX, "64 settings"},
    {REQUIRED " --", " a", "", OPTIONS_FORWARDED_MAX, "at most 256"},
};

static int parse_repeated(int row, size_t count)
{
    char line[16 * KIB];

    text_copy(line, sizeof line, limits[row].head);
    while (count--)
        text_append(line, sizeof line, "%s", limits[row].unit);
    text_append(line, sizeof line, "%s", limits[row].tail);
    return parse(line);
}

TEST_EACH(a_limit_can_be_reached_and_not_passed, limits)
{
    assert_ok(parse_repeated(row, limits[row].most));
    ck_assert_int_eq(parse_repeated(row, limits[row].most + 1), -1);
    assert_contains(err.message, limits[row].complaint);
}

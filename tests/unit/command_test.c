#include "guest/agent/command.h"

#include "base/text.h"
#include "guest/agent/defaults.h"
#include "tests/unit/test.h"

#define DEFAULTS                                                         \
    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin|" \
    "LANG=C.UTF-8|"

static struct command command;

/* In `strings`, each '|' stands for a NUL. */
static struct frame compose(const void *head, size_t head_size, const char *strings)
{
    static uint8_t payload[KIB];
    size_t size = head_size;

    memcpy(payload, head, head_size);
    for (; *strings; strings++)
        payload[size++] = *strings == '|' ? 0 : (uint8_t)*strings;
    payload[size] = 0;
    return (struct frame){FRAME_EXEC, (uint32_t)size, payload};
}

static int parse(uint32_t flags, uint32_t argument_count, const char *strings)
{
    struct exec request = {.flags = flags, .argument_count = argument_count};
    struct frame frame = compose(&request, sizeof request, strings);

    command_free(&command);
    return command_parse(&command, &frame, &err);
}

static int set_environment(const char *strings)
{
    struct frame frame = compose("", 0, strings);

    return defaults_set_template(&frame, &err);
}

static const char *joined(char *const *strings)
{
    static char text[KIB];

    for (text[0] = '\0'; *strings; strings++)
        text_append(text, sizeof text, "%s|", *strings);
    return text;
}

TEST(a_request_is_split_and_gets_the_defaults)
{
    assert_ok(parse(0, 3, "/tmp||echo||A=b|B=c|"));
    ck_assert_str_eq(command.directory, "/tmp");
    ck_assert_str_eq(joined(command.arguments), "echo||A=b|");
    ck_assert_str_eq(joined(command.environment), DEFAULTS "HOME=/root|USER=root|B=c|");
}

TEST(a_terminal_and_a_user_shape_the_environment)
{
    assert_ok(parse(EXEC_TERMINAL, 1, "|4000000001|true|"));
    ck_assert_uint_eq(command.account.uid, 4000000001);
    ck_assert_str_eq(joined(command.environment), DEFAULTS "HOME=/|USER=4000000001|TERM=xterm|");
}

TEST(the_request_wins_over_the_template_and_that_over_the_defaults)
{
    assert_ok(set_environment("PATH=/t|LANG=t|AB=t|"));
    assert_fails(set_environment("AB=again|"), EEXIST, "set already");
    assert_ok(parse(0, 1, "||true|A=1|PATH=/r|A=2|"));
    ck_assert_str_eq(joined(command.environment), "PATH=/r|LANG=t|HOME=/root|USER=root|AB=t|A=2|");
    ck_assert_str_eq(command.path, "/r");
}

static const struct {
    uint32_t flags, argument_count;
    const char *strings;
    int code;
    const char *words;
} faults[] = {
    {0, 1, "", EPROTO, "names no command"},
    {0, 0, "||true|", EPROTO, "names no command"},
    {0, 2, "||true|", EPROTO, "names no command"},
    {0, UINT32_MAX, "||true|", EPROTO, "names no command"},
    {0, 1, "||true", EPROTO, "cut short"},
    {EXEC_FOLLOW << 1, 1, "||true|", ENOTSUP, "does not know an option"},
    {0, 1, "|no such user|true|", ENOENT, "no user \"no such user\""},
    {0, 1, "|4294967295|true|", ENOENT, "no user"},
};

TEST_EACH(a_bad_request_is_refused, faults)
{
    assert_fails(parse(faults[row].flags, faults[row].argument_count, faults[row].strings),
                 faults[row].code, faults[row].words);
}

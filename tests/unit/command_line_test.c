#include "vmm/command_line.h"

#include "tests/unit/test.h"

#define DEVICE "virtio_mmio.device=4K@0xd0000000:5"
#define OURS "pci=off root=/dev/vda rw " DEVICE

static char line[COMMAND_LINE_SIZE];

static int compose(const char *args)
{
    struct config config = {.boot_args = args, .drives = {{.is_root = true}}, .drive_count = 1};

    return command_line_compose(line, &config, 1, &err);
}

static const char *const lines[][2] = {
    {"", OURS},
    {"ro quiet", "ro quiet " OURS},
    {"a -- b -- c", "a " OURS " -- b -- c"},
    {"-- b", OURS " -- b"},
    {"a --", "a " OURS " --"},
    {"a=\"b -- c\" --d", "a=\"b -- c\" --d " OURS},
};

TEST_EACH(our_words_follow_the_kernels_and_precede_those_for_init, lines)
{
    assert_ok(compose(lines[row][0]));
    ck_assert_str_eq(line, lines[row][1]);
}

TEST(it_is_never_cut)
{
    static char args[COMMAND_LINE_SIZE];

    assert_ok(compose(memset(args, 'x', BOOT_ARGS_MAX - sizeof OURS)));
    ck_assert_uint_eq(strlen(line), BOOT_ARGS_MAX);
    args[strlen(args)] = 'x';
    assert_fails(compose(args), E2BIG, "command line");
}

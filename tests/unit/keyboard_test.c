#include "vmm/keyboard.h"

#include "tests/unit/test.h"
#include "vmm/x86/layout.h"

#define KEYS "\x14\x11\xe0\x71"

static struct keyboard keyboard;

static const char *read_all(void)
{
    static char bytes[KEYBOARD_OUTPUT_MAX + 1];
    size_t count = 0;

    while (keyboard_read(&keyboard, PORT_KEYBOARD) & 1)
        bytes[count++] = (char)keyboard_read(&keyboard, PORT_KEYBOARD_DATA);
    bytes[count] = '\0';
    return bytes;
}

TEST(keys_interrupt_only_while_the_guest_allows_it)
{
    keyboard_init(&keyboard);
    ck_assert(!keyboard_wants_interrupt(&keyboard));
    assert_ok(keyboard_press_ctrl_alt_del(&keyboard, &err));
    ck_assert(keyboard_wants_interrupt(&keyboard));
    keyboard_write(&keyboard, PORT_KEYBOARD, 0x60);
    keyboard_write(&keyboard, PORT_KEYBOARD_DATA, 0);
    ck_assert(!keyboard_wants_interrupt(&keyboard));
    ck_assert_str_eq(read_all(), KEYS);
}

TEST(unread_keys_are_bounded_and_survive_a_snapshot)
{
    struct state_writer writer = {0};

    keyboard_init(&keyboard);
    for (size_t i = 0; i < KEYBOARD_OUTPUT_MAX / strlen(KEYS); i++)
        assert_ok(keyboard_press_ctrl_alt_del(&keyboard, &err));
    assert_fails(keyboard_press_ctrl_alt_del(&keyboard, &err), EBUSY, "has not read");
    keyboard_save(&keyboard, &writer);

    AUTO(state_reader_free) struct state_reader reader = state_reread(&writer);
    keyboard_init(&keyboard);
    assert_ok(keyboard_restore(&keyboard, &reader, &err));
    ck_assert_str_eq(read_all(), KEYS KEYS KEYS KEYS KEYS KEYS KEYS);
}

TEST(it_says_what_it_is)
{
    keyboard_init(&keyboard);
    keyboard_write(&keyboard, PORT_KEYBOARD_DATA, 0xf2);
    ck_assert_str_eq(read_all(), "\xfa\xab\x83");
}

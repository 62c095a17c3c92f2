#include "vmm/keyboard.h"

#include <errno.h>
#include <string.h>

#include "vmm/x86/layout.h"

#define STATUS_OUTPUT 0x01
#define STATUS_UNLOCKED 0x10
#define CONTROL_INTERRUPT 0x01
#define CONTROL_TESTED 0x04

/* Commands for the controller. */
#define COMMAND_READ_CONTROL 0x20
#define COMMAND_WRITE_CONTROL 0x60
#define COMMAND_TEST_MOUSE 0xa9
#define COMMAND_TEST_SELF 0xaa
#define COMMAND_WRITE_PINS 0xd1
#define COMMAND_ECHO_AS_MOUSE 0xd3
#define COMMAND_WRITE_MOUSE 0xd4

/* Commands for the keyboard. */
#define COMMAND_IDENTIFY 0xf2
#define COMMAND_RESTART 0xff

void keyboard_init(struct keyboard *keyboard)
{
    *keyboard = (struct keyboard){.control = CONTROL_INTERRUPT | CONTROL_TESTED};
}

static bool add_output(struct keyboard *keyboard, const void *bytes, size_t count)
{
    if (count > (size_t)KEYBOARD_OUTPUT_MAX - keyboard->output_count)
        return false;
    memcpy(keyboard->output + keyboard->output_count, bytes, count);
    keyboard->output_count += (uint8_t)count;
    return true;
}

/* Queues the reply to a command, replacing any output that the guest has not read. */
static void answer(struct keyboard *keyboard, const void *bytes, size_t count)
{
    keyboard->output_count = 0;
    add_output(keyboard, bytes, count);
}

uint8_t keyboard_read(struct keyboard *keyboard, uint16_t port)
{
    uint8_t byte = keyboard->output[0];

    if (port == PORT_KEYBOARD)
        return STATUS_UNLOCKED | (keyboard->output_count ? STATUS_OUTPUT : 0);
    if (keyboard->output_count > 0)
        memmove(keyboard->output, keyboard->output + 1, --keyboard->output_count);
    return byte;
}

/* The mouse tests get a failure at once. Without a reply, Linux waits half a second for each. */
static void take_command(struct keyboard *keyboard, uint8_t command)
{
    switch (command) {
    case COMMAND_READ_CONTROL:
        answer(keyboard, &keyboard->control, 1);
        break;
    case COMMAND_TEST_SELF:
        answer(keyboard, "\x55", 1);
        break;
    case COMMAND_TEST_MOUSE:
        answer(keyboard, "\x01", 1);
        break;
    case COMMAND_WRITE_CONTROL:
    case COMMAND_WRITE_PINS:
    case COMMAND_ECHO_AS_MOUSE:
    case COMMAND_WRITE_MOUSE:
        keyboard->awaiting = command;
        break;
    default:
        break;
    }
}

void keyboard_write(struct keyboard *keyboard, uint16_t port, uint8_t value)
{
    uint8_t awaiting = keyboard->awaiting;

    keyboard->awaiting = 0;
    if (port == PORT_KEYBOARD)
        take_command(keyboard, value);
    else if (awaiting == COMMAND_WRITE_CONTROL)
        keyboard->control = value;
    else if (awaiting == COMMAND_ECHO_AS_MOUSE)
        answer(keyboard, &value, 1);
    else if (!awaiting && value == COMMAND_IDENTIFY)
        answer(keyboard, "\xfa\xab\x83", 3);
    else if (!awaiting) /* send ACK, followed after a restart by "self-test passed" */
        answer(keyboard, "\xfa\xaa", value == COMMAND_RESTART ? 2 : 1);
}

int keyboard_press_ctrl_alt_del(struct keyboard *keyboard, struct error *err)
{
    static const uint8_t codes[] = {0x14, 0x11, 0xe0, 0x71}; /* in scan code set 2 */

    if (add_output(keyboard, codes, sizeof codes))
        return 0;
    error_record(err, EBUSY, "the guest has not read the keys that were sent before");
    return error_hint(err, "its kernel needs CONFIG_SERIO_I8042 and CONFIG_KEYBOARD_ATKBD");
}

bool keyboard_wants_interrupt(const struct keyboard *keyboard)
{
    return keyboard->output_count > 0 && keyboard->control & CONTROL_INTERRUPT;
}

void keyboard_save(const struct keyboard *keyboard, struct state_writer *writer)
{
    state_put(writer, "KEYB", keyboard, sizeof *keyboard);
}

int keyboard_restore(struct keyboard *keyboard, struct state_reader *reader, struct error *err)
{
    TRY(state_get(reader, "KEYB", keyboard, sizeof *keyboard, err));
    if (keyboard->output_count > KEYBOARD_OUTPUT_MAX)
        return error_set(err, EBADMSG, "the state of the keyboard is corrupt");
    return 0;
}

/* The keyboard's ports, from the guest's side. An input is pairs of an action and a value. */
#include "tests/fuzz/fuzz.h"
#include "vmm/keyboard.h"
#include "vmm/x86/layout.h"

enum {
    ON_DATA_PORT = 1,
    WRITES = 2,
    PRESSES_KEYS = 4,
};

void fuzz_start(void)
{
    fuzz_seed((uint8_t[]){WRITES, 0x60, WRITES | ON_DATA_PORT, 1, PRESSES_KEYS | ON_DATA_PORT, 0},
              6);
}

void fuzz_one(struct input input)
{
    struct keyboard keyboard;
    struct error err;

    keyboard_init(&keyboard);
    while (input.size > 0) {
        uint64_t action = input_number(&input, 1), value = input_number(&input, 1);
        uint16_t port = action & ON_DATA_PORT ? PORT_KEYBOARD_DATA : PORT_KEYBOARD;

        if (action & PRESSES_KEYS)
            keyboard_press_ctrl_alt_del(&keyboard, &err);
        if (action & WRITES)
            keyboard_write(&keyboard, port, (uint8_t)value);
        else
            keyboard_read(&keyboard, port);
        MUST(keyboard.output_count <= KEYBOARD_OUTPUT_MAX);
    }
}

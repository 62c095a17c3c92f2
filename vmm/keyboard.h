/* An i8042 controller with a keyboard that has three keys. It is for the main thread. */
#pragma once

#include "snapshot/state.h"

#define KEYBOARD_OUTPUT_MAX 29

/* Stored in snapshots. */
struct keyboard {
    uint8_t control;
    uint8_t awaiting; /* the command whose argument comes next, or 0 */
    uint8_t output_count;
    uint8_t output[KEYBOARD_OUTPUT_MAX];
};

void keyboard_init(struct keyboard *keyboard);

/* `port` is PORT_KEYBOARD or PORT_KEYBOARD_DATA. */
uint8_t keyboard_read(struct keyboard *keyboard, uint16_t port);
void keyboard_write(struct keyboard *keyboard, uint16_t port, uint8_t value);

/* Fails if the guest has left too many keys unread. */
int keyboard_press_ctrl_alt_del(struct keyboard *keyboard, struct error *err);

/* To be asked after each of those, but for a read of the status. */
bool keyboard_wants_interrupt(const struct keyboard *keyboard);

void keyboard_save(const struct keyboard *keyboard, struct state_writer *writer);
int keyboard_restore(struct keyboard *keyboard, struct state_reader *reader, struct error *err);

/* An i8042 controller whose keyboard has only Ctrl, Alt and Del. Only the main thread may use
 * it. */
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

/* Returns true if an interrupt is due. Call it after every read, write or key press, except for a
 * read of the status register. */
bool keyboard_wants_interrupt(const struct keyboard *keyboard);

void keyboard_save(const struct keyboard *keyboard, struct state_writer *writer);
int keyboard_restore(struct keyboard *keyboard, struct state_reader *reader, struct error *err);

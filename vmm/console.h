/* Feeds the VMM's stdin to the serial port, no faster than the guest reads. */
#pragma once

#include "base/loop.h"
#include "vmm/serial.h"

struct console {
    struct serial *serial;
    struct loop *loop;
    struct watch input, room;
};

/* Does nothing unless stdin is a pipe, a socket or a terminal that is ours to read. A terminal
 * stops echoing and editing lines until the process ends; Ctrl-C still ends it. */
void console_attach(struct console *console, struct serial *serial, struct loop *loop);

/* For a signal's handler that ends the process. */
void console_restore_terminal(void);

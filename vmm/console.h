/* Feeds the VMM's stdin to the serial port, no faster than the guest reads. */
#pragma once

#include "base/loop.h"
#include "vmm/serial.h"

struct console {
    struct serial *serial;
    struct loop *loop;
    struct watch input, room;
};

/* Starts forwarding stdin. It does nothing unless stdin is a pipe, a socket, or a terminal on which
 * this process is in the foreground. It turns off a terminal's echo and line editing until the
 * process ends. Ctrl-C still ends the process. */
void console_attach(struct console *console, struct serial *serial, struct loop *loop);

/* Restores the terminal's settings. A signal handler that ends the process must call this. */
void console_restore_terminal(void);

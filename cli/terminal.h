/* The terminal that this process runs on, while a guest's terminal is connected to it. */
#pragma once

#include <sys/ioctl.h>

/* In raw mode, keys such as Ctrl-C reach the guest's terminal unchanged. This does nothing unless
 * stdin is a terminal. */
void terminal_make_raw(void);

/* These two functions are safe to call in a signal handler. */
void terminal_restore(void);
struct winsize terminal_size(void);

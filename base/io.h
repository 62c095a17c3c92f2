/* System calls that finish their job. They return -1 with errno set, like the calls beneath. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

/* Reads until `size` bytes have come or the input ends. Returns how many came. */
ssize_t io_read(int fd, void *buffer, size_t size);

/* Writes everything, also to a descriptor that does not block. */
int io_write(int fd, const void *data, size_t size);

/* An early end of the file is ENODATA. */
int io_pread(int fd, void *buffer, size_t size, uint64_t offset);
int io_pwrite(int fd, const void *data, size_t size, uint64_t offset);

/* Waits for poll `events`, and returns those that came. Fails with ETIMEDOUT at the deadline. */
int io_wait(int fd, short events, int64_t deadline);

int io_random(void *buffer, size_t size);

/* Raises and clears an eventfd that does not block. */
void event_raise(int fd);
void event_clear(int fd);

/* Blocks the signals in the list, which ends with 0, and returns a signalfd that reports them. */
int io_catch_signals(const int *numbers);

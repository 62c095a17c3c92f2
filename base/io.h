/* Wrappers that retry a system call until its work is complete. Like the system calls, they return
 * -1 with errno set on failure. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

/* Reads until it has `size` bytes or the input ends. Returns the number of bytes read. */
ssize_t io_read(int fd, void *buffer, size_t size);

/* Writes all of the data, even to a non-blocking descriptor. */
int io_write(int fd, const void *data, size_t size);

/* These read or write exactly `size` bytes. A read fails with ENODATA if the file ends early. */
int io_pread(int fd, void *buffer, size_t size, uint64_t offset);
int io_pwrite(int fd, const void *data, size_t size, uint64_t offset);

/* Waits for poll `events`, and returns those that occurred. Fails with ETIMEDOUT at the
 * deadline. */
int io_wait(int fd, short events, int64_t deadline);

int io_random(void *buffer, size_t size);

/* These signal and reset a non-blocking eventfd. */
void event_raise(int fd);
void event_clear(int fd);

/* Blocks the signals in the list, which ends with 0, and returns a signalfd that reports them. */
int io_catch_signals(const int *numbers);

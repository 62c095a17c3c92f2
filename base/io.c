#include "base/io.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/signalfd.h>

#include "base/clock.h"

/* Call this after a read or a write has failed. It returns 0 if the call should be retried, after
 * waiting for the descriptor if it was not ready. */
static int await_retry(int fd, short events)
{
    if (errno == EAGAIN)
        return io_wait(fd, events, NEVER) < 0 ? -1 : 0;
    return errno == EINTR ? 0 : -1;
}

ssize_t io_read(int fd, void *buffer, size_t size)
{
    size_t done = 0;

    while (done < size) {
        ssize_t count = read(fd, (char *)buffer + done, size - done);

        if (count == 0)
            break;
        if (count > 0)
            done += (size_t)count;
        else if (await_retry(fd, POLLIN) < 0)
            return -1;
    }
    return (ssize_t)done;
}

int io_write(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(fd, (const char *)data + done, size - done);

        if (count >= 0)
            done += (size_t)count;
        else if (await_retry(fd, POLLOUT) < 0)
            return -1;
    }
    return 0;
}

int io_pread(int fd, void *buffer, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pread(fd, (char *)buffer + done, size - done, (off_t)(offset + done)));

        if (count == 0)
            errno = ENODATA;
        if (count <= 0)
            return -1;
        done += (size_t)count;
    }
    return 0;
}

int io_pwrite(int fd, const void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done)));

        if (count < 0)
            return -1;
        done += (size_t)count;
    }
    return 0;
}

int io_wait(int fd, short events, int64_t deadline)
{
    struct pollfd entry = {.fd = fd, .events = events};
    long ready = TEMP_FAILURE_RETRY(poll(&entry, 1, deadline_to_timeout(deadline)));

    if (ready == 0)
        errno = ETIMEDOUT;
    return ready > 0 ? entry.revents : -1;
}

int io_random(void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(getrandom((char *)buffer + done, size - done, 0));

        if (count < 0)
            return -1;
        done += (size_t)count;
    }
    return 0;
}

void event_raise(int fd)
{
    eventfd_write(fd, 1);
}

void event_clear(int fd)
{
    eventfd_t ignored;

    eventfd_read(fd, &ignored);
}

int io_catch_signals(const int *numbers)
{
    sigset_t set;

    sigemptyset(&set);
    while (*numbers)
        sigaddset(&set, *numbers++);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

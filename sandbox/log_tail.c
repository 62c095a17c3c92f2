#include "sandbox/log_tail.h"

#include <fcntl.h>
#include <poll.h>

#include "base/file.h"
#include "base/io.h"

#define FOLLOW_INTERVAL_MS 100

static int read_on(const struct log_tail *tail, int fd, struct error *err)
{
    char data[4 * KIB];

    for (ssize_t size; fd >= 0 && (size = io_read(fd, data, sizeof data)) > 0;)
        TRY(tail->take(tail->context, data, (size_t)size, err));
    return 0;
}

/* Reads the rest of `*current`, and then whichever of the log's two files are newer than it. */
static int catch_up(int folder, const struct log_tail *tail, int *current, struct error *err)
{
    AUTO_CLOSE int latest = openat(folder, tail->name, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int old = openat(folder, tail->old_name, O_RDONLY | O_CLOEXEC);

    TRY(read_on(tail, *current, err));
    if (latest < 0 || file_is_same(latest, *current))
        return 0;
    if (!file_is_same(old, *current) && !file_is_same(old, latest))
        TRY(read_on(tail, old, err));
    fd_close(current);
    *current = fd_take(&latest);
    return read_on(tail, *current, err);
}

int log_tail_read(dayfly_sandbox *sandbox, const struct log_tail *tail, struct error *err)
{
    AUTO_CLOSE int current = -1;

    for (bool last = !tail->follows;;
         last = io_wait(sandbox->keeper, POLLIN, deadline_in_ms(FOLLOW_INTERVAL_MS)) > 0) {
        TRY(catch_up(sandbox->folder, tail, &current, err));
        if (last)
            return 0;
    }
}

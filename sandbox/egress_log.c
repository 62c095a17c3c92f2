/* Follows the egress log through its two files. */
#include <fcntl.h>
#include <poll.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "sandbox/events.h"
#include "sandbox/sandbox.h"

#define FOLLOW_INTERVAL_MS 100

static int read_on(struct event_reader *reader, int fd, struct error *err)
{
    char data[4 * KIB];

    for (ssize_t size; fd >= 0 && (size = io_read(fd, data, sizeof data)) > 0;)
        TRY(events_take(reader, data, (size_t)size, err));
    return 0;
}

/* Goes on in `*current`, and then in whichever of the two files are newer. */
static int catch_up(dayfly_sandbox *sandbox, struct event_reader *reader, int *current,
                    struct error *err)
{
    AUTO_CLOSE int latest = openat(sandbox->folder, ENTRY_EGRESS_LOG, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int old = openat(sandbox->folder, ENTRY_OLD_EGRESS_LOG, O_RDONLY | O_CLOEXEC);

    TRY(read_on(reader, *current, err));
    if (latest < 0 || file_is_same(latest, *current))
        return 0;
    if (!file_is_same(old, *current) && !file_is_same(old, latest))
        TRY(read_on(reader, old, err));
    fd_close(current);
    *current = fd_take(&latest);
    return read_on(reader, *current, err);
}

int dayfly_egress_log(dayfly_sandbox *sandbox, uint64_t flags, dayfly_event_fn *report,
                      void *context)
{
    struct error *err = last_error();
    struct event_reader reader = {report, context};
    AUTO_CLOSE int current = -1;

    TRY(api_check_flags(flags, DAYFLY_LOG_FOLLOW, err));

    /* The keeper first writes out what the gateway has said so far. */
    TRY(sandbox_tell(sandbox, (struct keeper_call){"flush_egress"}, err));
    for (bool last = !(flags & DAYFLY_LOG_FOLLOW);;
         last = io_wait(sandbox->keeper, POLLIN, deadline_in_ms(FOLLOW_INTERVAL_MS)) > 0) {
        TRY(catch_up(sandbox, &reader, &current, err));
        if (last)
            return 0;
    }
}

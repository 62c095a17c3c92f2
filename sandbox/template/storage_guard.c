#include "sandbox/template/storage_guard.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/io.h"

#define INTERVAL_MS 1000

static int note_disk(void *bytes, const struct dayfly_info *info)
{
    *(uint64_t *)bytes = info->disk_used_bytes;
    return 0;
}

uint64_t storage_guard_measure(const struct storage_guard *guard)
{
    uint64_t bytes = 0;

    dayfly_inspect(guard->sandbox, note_disk, &bytes);
    return bytes - MIN(guard->bytes_at_start, bytes);
}

static void *watch(void *context)
{
    struct storage_guard *guard = context;

    while (io_wait(guard->stop, POLLIN, deadline_in_ms(INTERVAL_MS)) < 0) {
        if (storage_guard_measure(guard) > guard->growth_max) {
            guard->has_killed = true;
            dayfly_kill(guard->sandbox);
            break;
        }
    }
    return NULL;
}

/* The thread blocks all signals, which belong to the library's caller. */
int storage_guard_start(struct storage_guard *guard, dayfly_sandbox *sandbox, uint64_t growth_max,
                        struct error *err)
{
    pthread_attr_t attributes;
    sigset_t all;

    guard->sandbox = sandbox;
    guard->growth_max = growth_max;
    TRY(dayfly_inspect(sandbox, note_disk, &guard->bytes_at_start));
    if (growth_max == UINT64_MAX)
        return 0;
    if ((guard->stop = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return error_errno(err, "cannot watch the builder's disk");

    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);

    int failure = pthread_create(&guard->thread, &attributes, watch, guard);
    pthread_attr_destroy(&attributes);
    if (failure == 0)
        return 0;
    fd_close(&guard->stop);
    errno = failure;
    return error_errno(err, "cannot watch the builder's disk");
}

void storage_guard_stop(struct storage_guard *guard)
{
    if (guard->stop < 0)
        return;
    event_raise(guard->stop);
    pthread_join(guard->thread, NULL);
    fd_close(&guard->stop);
}

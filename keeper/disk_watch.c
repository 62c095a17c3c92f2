#include "keeper/disk_watch.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "keeper/keeper.h"
#include "store/disk_space.h"

#define RECHECK_MS 100

/* Nothing signals that an eventfd has been cleared, so the keeper polls it on a timer while it is
 * raised. That also bounds the work that a VMM can cause. The keeper never reads the eventfd, and
 * so cannot block on it. */
static void review(struct keeper *keeper)
{
    struct disk_watch *watch = &keeper->disk_watch;

    watch->full = poll(&(struct pollfd){watch->event.fd, POLLIN}, 1, 0) > 0;
    disk_full_set_mark(keeper->folder, watch->full);
    if (loop_watch(&keeper->loop, &watch->event, watch->full ? 0 : EPOLLIN) < 0 || watch->full)
        loop_set_alarm(&keeper->loop, &watch->recheck, deadline_in_ms(RECHECK_MS));

    /* A bake has no user's work to lose, and its caller could not tell why it was waiting. */
    if (watch->full && keeper->start.for_bake)
        keeper_end(keeper, false, "the host's disk is full");
}

static void on_event(struct watch *event, uint32_t events)
{
    (void)events;
    review(CONTAINER_OF(event, struct keeper, disk_watch.event));
}

static void on_recheck(struct alarm *alarm)
{
    review(CONTAINER_OF(alarm, struct keeper, disk_watch.recheck));
}

int disk_watch_open(struct keeper *keeper, struct error *err)
{
    struct disk_watch *watch = &keeper->disk_watch;
    int event = eventfd(0, EFD_SEMAPHORE | EFD_NONBLOCK | EFD_CLOEXEC);

    *watch = (struct disk_watch){{event, on_event}, {on_recheck}};
    if (event < 0 || loop_watch(&keeper->loop, &watch->event, EPOLLIN) < 0)
        return error_errno(err, "cannot watch the sandbox's disk");
    return event;
}

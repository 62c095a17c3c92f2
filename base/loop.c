#include "base/loop.h"

#include "base/clock.h"

int loop_open(struct loop *loop, struct error *err)
{
    loop->batch_size = 0;
    loop->fd = epoll_create1(EPOLL_CLOEXEC);
    return loop->fd < 0 ? error_errno(err, "cannot create an event loop") : 0;
}

void loop_close(struct loop *loop)
{
    fd_close(&loop->fd);
}

int loop_watch(struct loop *loop, struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    int change = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

    if (events == watch->events)
        return 0;
    for (int i = 0; !events && i < loop->batch_size; i++) {
        if (loop->batch[i].data.ptr == watch)
            loop->batch[i].data.ptr = NULL;
    }
    TRY(epoll_ctl(loop->fd, change, watch->fd, &event));
    watch->events = events;
    return 0;
}

void loop_drop(struct loop *loop, struct watch *watch)
{
    loop_watch(loop, watch, 0);
    watch->events = 0;
    fd_close(&watch->fd);
}

void loop_turn(struct loop *loop, int64_t deadline)
{
    loop->batch_size = epoll_wait(loop->fd, loop->batch, LOOP_BATCH, deadline_to_timeout(deadline));
    for (int i = 0; i < loop->batch_size; i++) {
        struct watch *watch = loop->batch[i].data.ptr;

        if (watch)
            watch->ready(watch, loop->batch[i].events);
    }
    loop->batch_size = 0;
}

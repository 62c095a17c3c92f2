#include "base/loop.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/clock.h"

#define ACCEPT_RETRY_MS 50

/* Changes the events that epoll reports for the watch, without changing `watch->events`. */
static void report(struct loop *loop, struct watch *watch, uint32_t events)
{
    epoll_ctl(loop->fd, EPOLL_CTL_MOD, watch->fd,
              &(struct epoll_event){.events = events, .data.ptr = watch});
}

static void retry_listeners(struct alarm *alarm)
{
    struct loop *loop = CONTAINER_OF(alarm, struct loop, retry);

    for (; loop->starved; loop->starved = loop->starved->next_starved)
        report(loop, loop->starved, loop->starved->events);
}

static void forget_starved(struct loop *loop, const struct watch *watch)
{
    struct watch **link = &loop->starved;

    while (*link && *link != watch)
        link = &(*link)->next_starved;
    if (*link)
        *link = watch->next_starved;
}

int loop_open(struct loop *loop, struct error *err)
{
    loop->batch_size = 0;
    loop->alarms = NULL;
    loop->starved = NULL;
    loop->retry = (struct alarm){retry_listeners};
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
    forget_starved(loop, watch);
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

int loop_accept(struct loop *loop, struct watch *listener)
{
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    int cause = errno;

    if (fd >= 0 || !listener->events ||
        (cause != EMFILE && cause != ENFILE && cause != ENOBUFS && cause != ENOMEM))
        return fd;
    forget_starved(loop, listener);
    listener->next_starved = loop->starved;
    loop->starved = listener;
    report(loop, listener, 0);
    loop_set_alarm(loop, &loop->retry, deadline_in_ms(ACCEPT_RETRY_MS));
    errno = cause;
    return -1;
}

void loop_set_alarm(struct loop *loop, struct alarm *alarm, int64_t deadline)
{
    if (!alarm->deadline) {
        alarm->deadline = NEVER;
        alarm->next = loop->alarms;
        loop->alarms = alarm;
    }
    alarm->deadline = MIN(alarm->deadline, MAX(deadline, 1));
}

void loop_stop_alarm(struct loop *loop, struct alarm *alarm)
{
    struct alarm **link = &loop->alarms;

    while (*link && *link != alarm)
        link = &(*link)->next;
    if (*link)
        *link = alarm->next;
    alarm->deadline = 0;
}

static struct alarm *first_alarm(const struct loop *loop)
{
    struct alarm *first = loop->alarms;

    for (struct alarm *alarm = first; alarm; alarm = alarm->next)
        first = alarm->deadline < first->deadline ? alarm : first;
    return first;
}

int64_t loop_next_alarm(const struct loop *loop)
{
    return loop->alarms ? first_alarm(loop)->deadline : NEVER;
}

/* Runs at most one alarm in each turn, because its callback may set it again or free another
 * alarm. */
static void ring_alarm(struct loop *loop)
{
    struct alarm *alarm = first_alarm(loop);

    if (alarm && alarm->deadline <= clock_now()) {
        loop_stop_alarm(loop, alarm);
        alarm->ring(alarm);
    }
}

void loop_turn(struct loop *loop, int64_t deadline)
{
    deadline = MIN(deadline, loop_next_alarm(loop));
    loop->batch_size = epoll_wait(loop->fd, loop->batch, LOOP_BATCH, deadline_to_timeout(deadline));
    for (int i = 0; i < loop->batch_size; i++) {
        struct watch *watch = loop->batch[i].data.ptr;

        if (watch)
            watch->ready(watch, loop->batch[i].events);
    }
    loop->batch_size = 0;
    ring_alarm(loop);
}

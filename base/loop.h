/* An event loop for one thread. */
#pragma once

#include <sys/epoll.h>

#include "base/error.h"

#define LOOP_BATCH 32

/* Embed one in whatever owns the descriptor, and get back with CONTAINER_OF. */
struct watch {
    int fd;
    void (*ready)(struct watch *watch, uint32_t events);
    uint32_t events;            /* the loop's: what it now waits for */
    struct watch *next_starved; /* the loop's */
};

/* Embedded like a watch. It starts with only `ring` set, and must be stopped before it is freed. */
struct alarm {
    void (*ring)(struct alarm *alarm);
    int64_t deadline; /* the loop's; 0 while it is stopped */
    struct alarm *next;
};

struct loop {
    int fd; /* readable while events are due, so one loop can watch another */
    struct epoll_event batch[LOOP_BATCH];
    int batch_size;
    struct alarm *alarms;  /* these do not make `fd` readable */
    struct watch *starved; /* listeners that are left alone until `retry` rings */
    struct alarm retry;
};

int loop_open(struct loop *loop, struct error *err);
void loop_close(struct loop *loop);

/* Waits for epoll `events` from now on; 0 for none. Returns -1 with errno set. */
int loop_watch(struct loop *loop, struct watch *watch, uint32_t events);

/* Closes the watch's descriptor. The watch may then be freed, even from a callback. */
void loop_drop(struct loop *loop, struct watch *watch);

/* Accepts a connection, which does not block, or returns -1 with errno set. Without a descriptor or
 * memory for it, the connection stays queued, and the listener is not reported for a short while.
 */
int loop_accept(struct loop *loop, struct watch *listener);

/* Has the alarm ring once, at the deadline or at an earlier one for which it is set already. */
void loop_set_alarm(struct loop *loop, struct alarm *alarm, int64_t deadline);
void loop_stop_alarm(struct loop *loop, struct alarm *alarm);

/* When the earliest alarm rings, or NEVER. */
int64_t loop_next_alarm(const struct loop *loop);

/* Waits until the deadline for one batch of events and alarms, and runs their callbacks. */
void loop_turn(struct loop *loop, int64_t deadline);

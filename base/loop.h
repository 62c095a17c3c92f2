/* An event loop for one thread. */
#pragma once

#include <sys/epoll.h>

#include "base/error.h"

#define LOOP_BATCH 32

/* A descriptor that the loop watches. Embed it in the struct that owns the descriptor, and use
 * CONTAINER_OF in the callback to find that struct. */
struct watch {
    int fd;
    void (*ready)(struct watch *watch, uint32_t events);
    uint32_t events;            /* private to the loop: the events that it waits for */
    struct watch *next_starved; /* private to the loop */
};

/* A one-shot timer, which is embedded in its owner's struct. Initialize only `ring`, and stop the
 * alarm before freeing it. */
struct alarm {
    void (*ring)(struct alarm *alarm);
    int64_t deadline; /* private to the loop; 0 while the alarm is stopped */
    struct alarm *next;
};

struct loop {
    int fd; /* readable while events are due, so one loop can watch another */
    struct epoll_event batch[LOOP_BATCH];
    int batch_size;
    struct alarm *alarms;  /* these do not make `fd` readable */
    struct watch *starved; /* listeners whose accept lacked resources, paused until `retry` rings */
    struct alarm retry;
};

int loop_open(struct loop *loop, struct error *err);
void loop_close(struct loop *loop);

/* Sets the epoll `events` to wait for, or stops waiting if that is 0. Returns -1 with errno set on
 * failure. */
int loop_watch(struct loop *loop, struct watch *watch, uint32_t events);

/* Closes the watch's descriptor. The watch may then be freed, even from a callback. */
void loop_drop(struct loop *loop, struct watch *watch);

/* Accepts a connection as a non-blocking socket, or returns -1 with errno set. If the process is
 * out of descriptors or memory, the connection stays queued, and the loop ignores the listener for
 * a short while. */
int loop_accept(struct loop *loop, struct watch *listener);

/* Sets the alarm to ring once at the deadline. If it is already set to ring earlier, that
 * stands. */
void loop_set_alarm(struct loop *loop, struct alarm *alarm, int64_t deadline);
void loop_stop_alarm(struct loop *loop, struct alarm *alarm);

/* Returns the deadline of the earliest alarm, or NEVER if none is set. */
int64_t loop_next_alarm(const struct loop *loop);

/* Waits until the deadline for one batch of events and alarms, and runs their callbacks. */
void loop_turn(struct loop *loop, int64_t deadline);

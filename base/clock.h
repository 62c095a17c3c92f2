#pragma once

#include <limits.h>
#include <time.h>

#include "base/macros.h"

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND (1000 * NS_PER_MS)

/* Deadlines are nanoseconds on the monotonic clock. */
#define NEVER INT64_MAX

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static inline int64_t clock_now(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/* Returns the wall-clock time, in seconds since 1970. */
static inline uint64_t clock_date(void)
{
    return (uint64_t)(clock_ns(CLOCK_REALTIME) / NS_PER_SECOND);
}

static inline uint64_t clock_date_ms(void)
{
    return (uint64_t)(clock_ns(CLOCK_REALTIME) / NS_PER_MS);
}

static inline struct timespec clock_timespec(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / NS_PER_SECOND, .tv_nsec = ns % NS_PER_SECOND};
}

/* Sleeps for the whole time, whatever signals arrive. */
static inline void clock_sleep_ms(int64_t ms)
{
    struct timespec left = clock_timespec(MAX(ms, 0) * NS_PER_MS);

    while (nanosleep(&left, &left) < 0)
        continue;
}

static inline int64_t deadline_in_ms(uint64_t ms)
{
    return ms > (uint64_t)(NEVER / 2 / NS_PER_MS) ? NEVER : clock_now() + (int64_t)ms * NS_PER_MS;
}

/* Returns the timeout that makes poll() wait until `deadline`. */
static inline int deadline_to_timeout(int64_t deadline)
{
    if (deadline == NEVER)
        return -1;

    int64_t left = (deadline - clock_now() + NS_PER_MS - 1) / NS_PER_MS;
    return left < 0 ? 0 : (int)MIN(left, INT_MAX);
}

/* Keeps a drive's top from using up the last free space of the host's file system.
 *
 * While free space is above the reserve, every write is allowed. Below it, the top may grow only
 * slowly. A drive that writes faster is stopped, which leaves the remaining space for lighter
 * writers and for saving machines. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

/* Below the reserve, a top may grow at this rate, in bursts of at most RESERVE_BURST_MAX and at
 * most an eighth of the free space. */
#define RESERVE_BYTES_PER_SECOND (256 * KIB)
#define RESERVE_BURST_MAX (16 * MIB)

/* To initialize it, zero it and set `bytes`. If `bytes` is 0, every write is allowed. */
struct reserve {
    uint64_t bytes;
    uint64_t unmeasured; /* bytes that may be written before free space is measured again */
    uint64_t resume_at;  /* the free space that a stopped drive is waiting for, or 0 */
    uint64_t spent;      /* bytes of growth beyond what the rate has allowed so far */
    uint64_t top_bytes;  /* the top's size on the disk at `measured_at` */
    int64_t measured_at; /* 0 unless the last measurement was below the reserve */
};

struct space_measurement {
    uint64_t free_bytes, top_bytes;
    int64_t time;
};

/* Returns true if `size` bytes may be written to `top` now. `in_flight` is the number of bytes that
 * were allowed earlier, and that the file system may not have counted yet. */
bool reserve_admits(struct reserve *reserve, int top, uint64_t size, uint64_t in_flight);

/* Makes the decision for reserve_admits, given a measurement of the file system. */
bool reserve_decide(struct reserve *reserve, struct space_measurement now, uint64_t size,
                    uint64_t in_flight);

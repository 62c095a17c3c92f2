/* Keeps a drive's top from using up the last free space of the host's file system.
 *
 * Above the reserve, every write may go ahead. Below it, the top may grow only slowly. A drive that
 * asks for more is stopped, which leaves the rest to lighter writers and to saving machines. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

/* Below the reserve, a top may grow at this rate, in bursts of at most RESERVE_BURST_MAX and at
 * most an eighth of the free space. */
#define RESERVE_BYTES_PER_SECOND (256 * KIB)
#define RESERVE_BURST_MAX (16 * MIB)

/* It starts with only `bytes` set. With 0, every write may go ahead. */
struct reserve {
    uint64_t bytes;
    uint64_t unmeasured; /* may still be written before the free space is measured again */
    uint64_t resume_at;  /* while the drive is stopped, the free space that it waits for; or 0 */
    uint64_t spent;      /* growth that time has not yet paid for */
    uint64_t top_bytes;  /* the top's size on the disk at `measured_at` */
    int64_t measured_at; /* 0 unless the last measurement was below the reserve */
};

struct space_measurement {
    uint64_t free_bytes, top_bytes;
    int64_t time;
};

/* Says whether `size` bytes may be written to `top` now. `in_flight` bytes have been admitted
 * before, and the file system may not have counted them yet. */
bool reserve_admits(struct reserve *reserve, int top, uint64_t size, uint64_t in_flight);

/* The decision that reserve_admits makes once it has measured. */
bool reserve_decide(struct reserve *reserve, struct space_measurement now, uint64_t size,
                    uint64_t in_flight);

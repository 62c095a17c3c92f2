#include "virtio/reserve.h"

#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"

/* Other machines share the file system, so a drive uses only a small share of the space above the
 * reserve before it measures again. */
#define UNMEASURED_MAX MIB
#define UNMEASURED_SHARE 64
#define BURST_SHARE 8

/* Charges only real growth. Overwriting a page is free, and a discard is credited. */
static void charge_growth(struct reserve *reserve, struct space_measurement now)
{
    if (reserve->measured_at != 0) {
        uint64_t elapsed_us = (uint64_t)((now.time - reserve->measured_at) / NS_PER_US);
        uint64_t paid = reserve->top_bytes + elapsed_us * RESERVE_BYTES_PER_SECOND / 1000000;
        uint64_t owed = reserve->spent + now.top_bytes;

        reserve->spent = owed - MIN(owed, paid);
    }
    reserve->top_bytes = now.top_bytes;
    reserve->measured_at = now.time;
}

bool reserve_decide(struct reserve *reserve, struct space_measurement now, uint64_t size,
                    uint64_t in_flight)
{
    uint64_t wanted = size + in_flight;

    if (now.free_bytes >= reserve->bytes + wanted) {
        uint64_t surplus = now.free_bytes - reserve->bytes - wanted;

        *reserve =
            (struct reserve){reserve->bytes, MIN(UNMEASURED_MAX, surplus / UNMEASURED_SHARE)};
        return true;
    }
    reserve->unmeasured = 0;
    if (now.free_bytes < reserve->resume_at)
        return false;

    charge_growth(reserve, now);
    if (reserve->spent + wanted <= MIN(RESERVE_BURST_MAX, now.free_bytes / BURST_SHARE)) {
        reserve->resume_at = 0;
        return true;
    }
    /* A stopped drive waits for more free space, not just for time to pass, or a heavy writer would
     * drain the reserve. The threshold is relative, so that a light writer that was stopped on an
     * almost full disk need not wait for the whole reserve. */
    reserve->resume_at = 2 * now.free_bytes + MIB;
    return false;
}

bool reserve_admits(struct reserve *reserve, int top, uint64_t size, uint64_t in_flight)
{
    struct statfs space;
    struct stat file;

    if (reserve->bytes == 0)
        return true;
    if (size <= reserve->unmeasured) {
        reserve->unmeasured -= size;
        return true;
    }
    /* A file system with no limit on its size reports no blocks. */
    if (fstatfs(top, &space) < 0 || space.f_blocks == 0 || fstat(top, &file) < 0)
        return true;

    struct space_measurement now = {space.f_bavail * (uint64_t)space.f_frsize,
                                    (uint64_t)file.st_blocks * S_BLKSIZE, clock_now()};
    return reserve_decide(reserve, now, size, in_flight);
}

#include "store/disk_space.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/vfs.h>

#include "base/text.h"

#define DEFAULT_RESERVE_MAX (2 * GIB)
#define DEFAULT_RESERVE_SHARE 10

int disk_reserve_find(int disks, uint64_t *reserve, struct error *err)
{
    const char *chosen = secure_getenv(DISK_RESERVE_VARIABLE);
    struct statfs space;

    if (chosen && chosen[0]) {
        if (!text_to_number(chosen, UINT32_MAX, reserve))
            return error_set(err, EINVAL, "%s is \"%.32s\", which is not a number of MiB",
                             DISK_RESERVE_VARIABLE, chosen);
        *reserve *= MIB;
        return 0;
    }
    if (fstatfs(disks, &space) < 0)
        return error_errno(err, "cannot measure the store");
    *reserve =
        MIN(DEFAULT_RESERVE_MAX, space.f_blocks * (uint64_t)space.f_frsize / DEFAULT_RESERVE_SHARE);
    return 0;
}

int disk_reserve_check(int disks, uint64_t reserve, struct error *err)
{
    struct statfs space;

    if (fstatfs(disks, &space) < 0)
        return error_errno(err, "cannot measure the store");

    /* A file system with no limit on its size reports no blocks. */
    uint64_t free_bytes = space.f_bavail * (uint64_t)space.f_frsize;
    if (free_bytes >= reserve || space.f_blocks == 0)
        return 0;
    errno = ENOSPC;
    error_record_errno(err,
                       "the host's disk is full: %" PRIu64 " MiB are free, and %" PRIu64
                       " MiB are reserved for the sandboxes that exist",
                       free_bytes / MIB, howmany(reserve, MIB));
    return error_hint(err, "free some space in Dayfly's store, or set %s lower",
                      DISK_RESERVE_VARIABLE);
}

void disk_full_set_mark(int folder, bool full)
{
    fcntl(folder, F_OFD_SETLK, &(struct flock){.l_type = full ? F_RDLCK : F_UNLCK});
}

bool disk_full_is_marked(int folder)
{
    struct flock lock = {.l_type = F_WRLCK};

    return fcntl(folder, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

int disk_full_check(int folder, struct error *err)
{
    if (!disk_full_is_marked(folder))
        return 0;
    error_record(err, ENOSPC, "the host's disk is full, and the sandbox's writes wait for room");
    return error_hint(err, "free some space in Dayfly's store; the sandbox then goes on by itself");
}

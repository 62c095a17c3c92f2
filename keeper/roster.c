#include "keeper/roster.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io.h"

#define FOLDER "/run/dayfly"
/* The number is the version of the offsets below and of the shared record. */
#define PATH FOLDER "/keepers-1"

#define RECORD_LOCK 0
#define PID_LIMIT 0x400000

static off_t first_offset(bool in_callers_cgroup)
{
    return (off_t)PID_LIMIT * (in_callers_cgroup ? 2 : 1);
}

static off_t offset_of(const struct member *member)
{
    return first_offset(member->in_callers_cgroup) + member->vmm;
}

static int set_lock(int fd, short type, off_t offset)
{
    return fcntl(fd, F_SETLK, &(struct flock){.l_type = type, .l_start = offset, .l_len = 1});
}

/* Finds any one lock of another process in [start, end). */
static bool find_lock(int fd, off_t start, off_t end, struct flock *lock)
{
    *lock = (struct flock){.l_type = F_WRLCK, .l_start = start, .l_len = end - start};
    return start < end && fcntl(fd, F_GETLK, lock) == 0 && lock->l_type != F_UNLCK;
}

/* Where /run is read-only, the keeper uses a private roster, so that the cap still applies to its
 * own sandbox. */
static int open_file(void)
{
    int fd = mkdir(FOLDER, 0700) < 0 && errno != EEXIST
                 ? -1
                 : open(PATH, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

    return fd < 0 && errno == EROFS ? memfd_create("roster", MFD_CLOEXEC) : fd;
}

int roster_join(struct roster *roster, pid_t vmm, bool in_callers_cgroup)
{
    AUTO_CLOSE int fd = open_file();

    *roster = (struct roster){-1, {getpid(), vmm, in_callers_cgroup}};
    if (fd < 0 || set_lock(fd, F_RDLCK, offset_of(&roster->self)) < 0)
        return -1;
    /* With its page allocated now, the record can still be written when /run is full. */
    if (fallocate(fd, 0, 0, PAGE_BYTES) < 0 && errno != EOPNOTSUPP)
        return -1;
    roster->fd = fd_take(&fd);
    return 0;
}

bool roster_has(const struct roster *roster, const struct member *member)
{
    off_t offset = offset_of(member);
    struct flock lock;

    return member->keeper == roster->self.keeper ||
           (find_lock(roster->fd, offset, offset + 1, &lock) && lock.l_pid == member->keeper);
}

struct walk {
    int fd;
    bool in_callers_cgroup;
    roster_visit_fn *visit;
    void *context;
};

/* The kernel reports locks in no fixed order, so both sides of each are searched. A holder in a
 * PID namespace that we cannot see has pid 0. */
static void walk_range(const struct walk *walk, off_t start, off_t end)
{
    for (struct flock lock; find_lock(walk->fd, start, end, &lock); start = lock.l_start + 1) {
        if (lock.l_len != 1)
            return;
        walk_range(walk, start, lock.l_start);
        if (lock.l_pid > 0)
            walk->visit(walk->context,
                        &(struct member){lock.l_pid, (pid_t)(lock.l_start % PID_LIMIT),
                                         walk->in_callers_cgroup});
    }
}

void roster_visit(const struct roster *roster, bool in_callers_cgroup, roster_visit_fn *visit,
                  void *context)
{
    off_t start = first_offset(in_callers_cgroup);

    if (roster->self.in_callers_cgroup == in_callers_cgroup)
        visit(context, &roster->self);
    walk_range(&(struct walk){roster->fd, in_callers_cgroup, visit, context}, start,
               start + PID_LIMIT);
}

void roster_read(const struct roster *roster, void *record, size_t size)
{
    if (io_pread(roster->fd, record, size, 0) < 0)
        memset(record, 0, size);
}

bool roster_try_lock(const struct roster *roster)
{
    return set_lock(roster->fd, F_WRLCK, RECORD_LOCK) == 0;
}

void roster_commit(const struct roster *roster, const void *record, size_t size)
{
    io_pwrite(roster->fd, record, size, 0);
    set_lock(roster->fd, F_UNLCK, RECORD_LOCK);
}

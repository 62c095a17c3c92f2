#include "store/nameless.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"

#define RETRY_US 2000

int nameless_make(int dir, struct error *err)
{
    int fd = openat(dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    if (fd >= 0)
        return fd;
    error_record_errno(err, "cannot make a file in the store");
    if (err->code == EOPNOTSUPP)
        error_record_hint(err,
                          "put DAYFLY_HOME on a file system with O_TMPFILE, such as ext4 or XFS");
    return -1;
}

int nameless_make_in_memory(struct error *err)
{
    AUTO_CLOSE int fd = memfd_create("layer", MFD_CLOEXEC);

    if (fd < 0 || fchmod(fd, 0600) < 0)
        return error_errno(err, "cannot make a file in memory");
    return fd_take(&fd);
}

int nameless_await_frozen(int reader, const char *noun, int64_t deadline, struct error *err)
{
    while (fcntl(reader, F_SETLEASE, F_RDLCK) < 0) {
        if (errno != EAGAIN)
            return error_errno(err, "cannot show that %s has no writer", noun);
        if (clock_now() > deadline)
            return error_set(err, ETXTBSY, "cannot show that %s has no writer", noun);
        usleep(RETRY_US);
    }
    fcntl(reader, F_SETLEASE, F_UNLCK);
    return 0;
}

int nameless_freeze(int *fd, const char *noun, int64_t deadline, struct error *err)
{
    int reader = file_reopen(*fd, err);

    fd_close(fd);
    TRY(*fd = reader);
    return nameless_await_frozen(reader, noun, deadline, err);
}

int nameless_publish(int *fd, int folder, const char *name, int64_t deadline, struct error *err)
{
    AUTO_CLOSE int file = fd_take(fd);

    TRY(nameless_freeze(&file, name, deadline, err));
    return file_link(file, folder, name, err);
}

/* The checks that depend on the version of the host's kernel. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "cli/doctor.h"

#define RELEASE(major, minor) ((major)*1000L + (minor))
/* The oldest kernel that has every system call that Dayfly requires. docs/install.md lists them. */
#define OLDEST_ACCEPTED RELEASE(5, 15)
#define OLDEST_TESTED RELEASE(6, 1)

static long kernel_release(void)
{
    struct utsname system;
    char *rest;

    uname(&system);

    long major = strtol(system.release, &rest, 10);
    return RELEASE(major, *rest ? strtol(rest + 1, NULL, 10) : 0);
}

static int compare_release(long minimum, const char *verdict, struct error *err)
{
    long release = kernel_release();

    if (release >= minimum)
        return 0;
    error_record(err, ENOTSUP, "Linux %ld.%ld %s", release / 1000, release % 1000, verdict);
    return error_hint(err, "install Linux %ld.%ld or later", OLDEST_TESTED / 1000,
                      OLDEST_TESTED % 1000);
}

int check_kernel(struct error *err)
{
    return compare_release(OLDEST_ACCEPTED, "is too old", err);
}

int check_kernel_age(struct error *err)
{
    return compare_release(OLDEST_TESTED, "is older than any that Dayfly is tested on", err);
}

static bool mentions(const char *path, const char *word)
{
    AUTO(blob_free) struct blob text = {0};

    return file_read(AT_FDCWD, path, 16 * MIB, &text, &(struct error){0}) == 0 &&
           strstr((const char *)text.data, word);
}

/* KVM moves one of its kernel threads into the cgroup of each new VM. Since Linux 6.0, such a move
 * waits for a grace period. Since Linux 6.12, KVM no longer makes the move. */
int check_create_latency(struct error *err)
{
    if (kernel_release() < RELEASE(6, 0) || kernel_release() >= RELEASE(6, 12) ||
        mentions("/sys/module/kvm/parameters/nx_huge_pages", "never") ||
        mentions("/proc/mounts", "favordynmods"))
        return 0;
    error_record(err, ENOTSUP, "on this kernel each create waits for a lock of the cgroups");
    return error_hint(err, "run \"mount -o remount,favordynmods /sys/fs/cgroup\", or install "
                           "Linux 6.12 or later");
}

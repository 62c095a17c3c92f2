#include "jailer/confine.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* A helper's uid is this number plus its pid. The range comes after those of the VMMs, gateways and
 * fronts. */
#define FIRST_UNIQUE_UID 0x70c00000

int confine_mounts(unsigned long propagation, struct error *err)
{
    if (mount(NULL, "/", NULL, MS_REC | propagation, NULL) < 0)
        return error_errno(err, "cannot part the jail's mounts from the host's");
    return 0;
}

/* pivot_root(".", ".") mounts the old root on top of the new one, so the new root needs no
 * directory for it. */
int confine_root(struct error *err)
{
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return error_errno(err, "cannot change the root");
    return 0;
}

int confine_resources(const struct resource_limit *limits, size_t count, struct error *err)
{
    for (const struct resource_limit *limit = limits; limit < limits + count; limit++) {
        if (setrlimit(limit->resource, &(struct rlimit){limit->value, limit->value}) < 0)
            return error_errno(err, "cannot set the resource limit %s to %ju", limit->name,
                               (uintmax_t)limit->value);
    }
    return 0;
}

int confine_user(uid_t uid, gid_t gid, struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    unsigned long capability = 0;

    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        capability++;
    if (errno != EINVAL || capability == 0 || syscall(SYS_setgroups, 0, NULL) < 0 ||
        syscall(SYS_setresgid, gid, gid, gid) < 0 || syscall(SYS_setresuid, uid, uid, uid) < 0 ||
        syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, "cannot drop privileges");
    return 0;
}

int confine_as_unique_user(struct error *err)
{
    uid_t uid = FIRST_UNIQUE_UID + (uid_t)getpid();

    return confine_user(uid, uid, err);
}

/* Linked into the programs of a build with sanitizers or with coverage, whose run-time needs the
 * host's libraries, /proc and more system calls. The rest of each jail stays. */
#include <sys/mount.h>
#include <sys/resource.h>

#include "base/seccomp.h"

/* The jails inherit no variable, so these cannot come from there. A keeper has no stderr, and the
 * VMM's own handler would hide a fault. */
#define OPTIONS "log_path=" DAYFLY_REPORTS "/report:symbolize=0:handle_segv=2:"

const char *asan_options(void) __asm__("__asan_default_options");
const char *ubsan_options(void) __asm__("__ubsan_default_options");
const char *tsan_options(void) __asm__("__tsan_default_options");
int keep_root(struct error *err) __asm__("__wrap_confine_root");
int skip_filter(const struct sock_fprog *filter,
                struct error *err) __asm__("__wrap_seccomp_confine");
int allow_report(int resource, const struct rlimit *limit) __asm__("__wrap_setrlimit");

/* Leak detection is off, because most programs exit without freeing their memory. */
const char *asan_options(void)
{
    return OPTIONS "detect_leaks=0";
}

const char *ubsan_options(void)
{
    return OPTIONS "print_stacktrace=1";
}

const char *tsan_options(void)
{
    return OPTIONS "die_after_fork=0:atexit_sleep_ms=0";
}

/* Takes the empty root off /proc again. */
int keep_root(struct error *err)
{
    if (umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_errno(err, "cannot keep the host's root");
    return 0;
}

int skip_filter(const struct sock_fprog *filter, struct error *err)
{
    (void)filter, (void)err;
    return 0;
}

/* Skips the gateway's file size limit of zero, which would prevent it from writing a report. */
int allow_report(int resource, const struct rlimit *limit)
{
    return resource == RLIMIT_FSIZE && limit->rlim_cur == 0 ? 0 : prlimit(0, resource, limit, NULL);
}

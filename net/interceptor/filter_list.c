/* The system calls that the interceptor may make. It cannot make a socket. */
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/filter_compiler.h"

/* clang-format off */
static const struct call interceptor[] = {
    /* The event loop, the log and the secrets. */
    ANY(epoll_wait), ANY(epoll_ctl), ANY(poll), ANY(read), ANY(write), ANY(close),
    ANY(clock_gettime), ANY(restart_syscall), ANY(exit_group),

    /* The heap. No memory may be mapped as executable. */
    ANY(brk), WITHOUT(mmap, 2, PROT_EXEC), ANY(mremap), ANY(munmap),

    /* The sockets that the gateway hands over. */
    ANY(recvmsg), ANY(sendmsg), ANY(shutdown), WITH(setsockopt, 1, SOL_SOCKET),

    /* OpenSSL, and what libc does for it: locks, a time zone that is not there, and sorting. */
    ANY(getrandom), ANY(getpid), ANY(time), ANY(gettimeofday), ANY(futex), ANY(sysinfo),
    ABSENT(openat), ABSENT(newfstatat),
};
/* clang-format on */

const struct call_list filter_lists[] = {
    {"filter_interceptor", interceptor, ARRAY_LEN(interceptor)},
    {0},
};

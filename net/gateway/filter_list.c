/* The system calls that the gateway may make. Any other call kills the gateway, which cuts off the
 * sandbox's network. */
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/mman.h>

#include "base/filter_compiler.h"

/* clang-format off */
static const struct call gateway[] = {
    /* The event loop, the log and the policy. */
    ANY(epoll_wait), ANY(epoll_ctl), ANY(poll), ANY(read), ANY(write), ANY(close),
    ANY(clock_gettime), ANY(getrandom), ANY(restart_syscall), ANY(exit_group),

    /* The heap. No memory may be mapped as executable. */
    ANY(brk), WITHOUT(mmap, 2, PROT_EXEC), ANY(mremap), ANY(munmap),

    /* The gateway can connect out, but cannot listen on a new socket. It needs IPv6 to reach the
     * host's resolvers. */
    WITH(socket, 0, AF_INET), WITH(socket, 0, AF_INET6), ANY(connect), ANY(accept4), ANY(shutdown),
    ANY(recvfrom), ANY(recvmsg), ANY(sendto), ANY(sendmsg), ANY(writev), ANY(getsockopt),
    WITH(socketpair, 0, AF_UNIX), /* for the interceptor */
    ANY(getsockname), /* used by c-ares 1.33 and later */
    WITH(setsockopt, 1, SOL_SOCKET), WITH(setsockopt, 1, IPPROTO_TCP),
    WITH(fcntl, 1, F_GETFL), WITH(fcntl, 1, F_SETFL), WITH(fcntl, 1, F_SETFD),
};
/* clang-format on */

const struct call_list filter_lists[] = {
    {"filter_gateway", gateway, ARRAY_LEN(gateway)},
    {0},
};

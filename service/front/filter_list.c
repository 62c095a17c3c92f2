/* Any system call that this list lacks kills the front, which the broker then starts again. */
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/filter_compiler.h"

/* clang-format off */
static const struct call front[] = {
    /* The front can neither connect nor listen. */
    ANY(accept4), WITH(socketpair, 0, AF_UNIX), ANY(shutdown), ANY(close), ANY(poll), ANY(read),
    ANY(write), ANY(recvfrom), ANY(recvmsg), ANY(sendto), ANY(sendmsg), WITH(setsockopt, 2, SO_LINGER),

    /* It may start threads and map memory, but no executable memory. clone3 is reported as absent,
     * because a filter cannot see its flags. */
    ABSENT(clone3), {SCMP_SYS(clone), 0, CLONE_THREAD | CLONE_NEWUSER, CLONE_THREAD},
    ANY(exit), ANY(futex), ANY(rseq), ANY(set_robust_list), ANY(rt_sigprocmask),
    ANY(brk), WITHOUT(mmap, 2, PROT_EXEC), WITHOUT(mprotect, 2, PROT_EXEC), ANY(mremap), ANY(munmap),
    ANY(madvise), ANY(sysinfo), /* qsort asks how much memory there is */

    ANY(clock_gettime), ANY(clock_nanosleep), ANY(restart_syscall), ANY(exit_group),
};
/* clang-format on */

const struct call_list filter_lists[] = {
    {"filter_front", front, ARRAY_LEN(front)},
    {0},
};

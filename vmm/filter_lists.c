/* The seccomp allowlists. If a thread makes a system call that one of its filters does not allow,
 * the kernel kills the whole VMM. */
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/if_tun.h>
#include <linux/io_uring.h>
#include <linux/kvm.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/filter_compiler.h"
#include "base/pagemap.h"

/* Linux 6.13 added this. Newer C libraries use it for the guard page of a thread's stack. */
#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

/* clang-format off */
#define IOCTL(request) WITH(ioctl, 1, request)
#define IOCTLS(type) {SCMP_SYS(ioctl), 1, _IOC_TYPEMASK << _IOC_TYPESHIFT, (type) << _IOC_TYPESHIFT}
#define FUTEX(operation) {SCMP_SYS(futex), 1, (uint32_t)FUTEX_CMD_MASK, operation}

/* Every thread may use locks, write to eventfds and the console, take signals and read the time. */
#define EVERY_THREAD \
    FUTEX(FUTEX_WAIT), FUTEX(FUTEX_WAIT_BITSET), FUTEX(FUTEX_WAKE), ANY(write), ANY(rt_sigreturn), \
    ANY(restart_syscall), ANY(clock_gettime)

static const struct call vcpu_thread[] = {
    EVERY_THREAD,
    IOCTL(KVM_RUN),
};

/* The last line is for the thread's exit, and for the VMM's if the layer's writer has failed. */
static const struct call fetcher_thread[] = {
    EVERY_THREAD,
    ANY(poll), ANY(read), ANY(recvfrom), ANY(sendto), WITHOUT(mmap, 2, PROT_EXEC), IOCTL(UFFDIO_WAKE),
    ANY(close), ANY(rt_sigprocmask), WITH(madvise, 2, MADV_DONTNEED), ANY(exit), ANY(exit_group),
};

/* The calls that the main thread may always make, apart from KVM's ioctls, io_uring_register
 * and the making of sockets. */
#define MAIN_THREAD \
    EVERY_THREAD, \
    /* The event loop. */ \
    ANY(epoll_wait), ANY(epoll_ctl), ANY(poll), ANY(read), ANY(close), ANY(exit_group), \
    /* The heap, which is never executable. */ \
    ANY(brk), WITHOUT(mmap, 2, PROT_EXEC), ANY(mremap), ANY(munmap), \
    /* Disks, taps and entropy. */ \
    ANY(io_uring_enter), ANY(preadv), ANY(preadv2), ANY(pwritev), ANY(pread64), ANY(pwrite64), \
    ANY(fdatasync), ANY(writev), IOCTL(TUNSETOFFLOAD), ANY(getrandom), ANY(fstatfs), \
    WITH(fallocate, 1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE), \
    /* vsock and the API. */ \
    ANY(accept4), ANY(shutdown), ANY(readv), \
    ANY(recvfrom), ANY(recvmsg), ANY(sendto), ANY(sendmsg), \
    /* Pausing the vCPUs, and restoring the terminal before a signal ends the process. */ \
    ANY(getpid), ANY(gettid), ANY(rt_sigprocmask), ANY(tgkill), IOCTL(TCGETS), IOCTL(TCSETS), \
    /* Writing a snapshot. */ \
    ANY(openat), ANY(fstat), ANY(newfstatat), ANY(lseek), ANY(ftruncate), ANY(fsync), \
    ANY(renameat), ANY(unlinkat), WITH(fcntl, 1, F_GETFD), WITH(fcntl, 1, F_SETFD), \
    WITH(fcntl, 1, F_GETFL), WITH(fcntl, 1, F_SETLEASE), ANY(fchmod), ANY(mincore), ANY(sysinfo), \
    /* The balloon, a drive's new layers, and the shadow process, which inherits the filters. */ \
    WITH(madvise, 2, MADV_DONTNEED), WITH(madvise, 2, MADV_HUGEPAGE), WITH(fcntl, 1, F_SETFL), \
    WITH(madvise, 2, MADV_DONTFORK), WITH(madvise, 2, MADV_DOFORK), WITH(clone, 0, SIGCHLD), \
    WITH(sched_setscheduler, 1, SCHED_BATCH), WITH(prctl, 0, PR_SET_THP_DISABLE), \
    ANY(close_range), ANY(vmsplice), IOCTL(PAGEMAP_SCAN_REQUEST)

#define CONNECTING WITH(socket, 0, AF_UNIX), ANY(connect)
#define LISTENING ANY(bind), ANY(listen), ANY(unlink)

static const struct call main_thread[] = {
    MAIN_THREAD, CONNECTING,
    WITH(io_uring_register, 1, IORING_REGISTER_FILES_UPDATE),
    IOCTL(KVM_IRQ_LINE), IOCTL(KVM_KVMCLOCK_CTRL), IOCTL(KVM_GET_DIRTY_LOG),
    IOCTL(KVM_CLEAR_DIRTY_LOG),

    /* Starting the dirty log, and mirroring a busy disk's registers. */
    IOCTL(KVM_SET_USER_MEMORY_REGION),

    /* Reading the machine's state. */
    IOCTL(KVM_CHECK_EXTENSION), IOCTL(KVM_GET_MSR_INDEX_LIST), IOCTL(KVM_GET_MP_STATE),
    IOCTL(KVM_GET_REGS), IOCTL(KVM_GET_SREGS), IOCTL(KVM_GET_XSAVE), IOCTL(KVM_GET_XSAVE2),
    IOCTL(KVM_GET_XCRS), IOCTL(KVM_GET_DEBUGREGS), IOCTL(KVM_GET_LAPIC), IOCTL(KVM_GET_MSRS),
    IOCTL(KVM_GET_TSC_KHZ), IOCTL(KVM_GET_VCPU_EVENTS), IOCTL(KVM_GET_IRQCHIP), IOCTL(KVM_GET_PIT2),
    IOCTL(KVM_GET_CLOCK),
};

#define THREAD_FLAGS \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SIGHAND | CLONE_THREAD | \
     CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

/* The setup filter stays on when the threads add their own, so it must allow all that they do. */
#define SETUP \
    MAIN_THREAD, \
    /* The machine and its memory. */ \
    IOCTLS(KVMIO), ANY(eventfd2), WITH(madvise, 2, MADV_POPULATE_WRITE), \
    WITH(madvise, 2, MADV_RANDOM), IOCTL(UFFDIO_REGISTER), IOCTL(UFFDIO_WAKE), ANY(exit), \
    /* Taps, sockets and the terminal. */ \
    IOCTL(TUNSETIFF), IOCTL(TUNGETIFF), IOCTL(TUNSETVNETHDRSZ), WITH(getsockopt, 2, SO_TYPE), \
    WITH(getsockopt, 2, SO_ACCEPTCONN), WITH(fcntl, 1, F_DUPFD_CLOEXEC), \
    IOCTL(TIOCGPGRP), ANY(getpgrp), \
    /* Starting the vCPU threads. A filter cannot read clone3's flags, so that call must fail. */ \
    ABSENT(clone3), WITH(clone, 0, THREAD_FLAGS), WITHOUT(mprotect, 2, PROT_EXEC), \
    ANY(sched_getaffinity), \
    ANY(rt_sigaction), ANY(set_robust_list), ANY(rseq), WITH(prctl, 0, PR_SET_NAME), \
    WITH(prctl, 0, PR_SET_NO_NEW_PRIVS), ANY(seccomp), WITH(madvise, 2, MADV_GUARD_INSTALL)

static const struct call setup[] = {
    SETUP, CONNECTING, LISTENING,
    ANY(io_uring_setup), ANY(io_uring_register), ANY(userfaultfd), IOCTLS(UFFDIO),
};

/* A new ring is unrestricted, so it could bypass every filter. */
#define NO_NEW_RINGS \
    ABSENT(io_uring_setup), WITH(io_uring_register, 1, IORING_REGISTER_FILES_UPDATE), \
    ABSENT(userfaultfd)

static const struct call setup_without_rings[] = {SETUP, CONNECTING, LISTENING, NO_NEW_RINGS};

/* The VMMs of sandboxes share an empty network namespace. Two that could make sockets there could
 * talk to each other. */
static const struct call setup_without_sockets[] = {SETUP, NO_NEW_RINGS, ABSENT(socket)};

/* clang-format on */

const struct call_list filter_lists[] = {
    {"filter_setup", setup, ARRAY_LEN(setup)},
    {"filter_setup_without_rings", setup_without_rings, ARRAY_LEN(setup_without_rings)},
    {"filter_setup_without_sockets", setup_without_sockets, ARRAY_LEN(setup_without_sockets)},
    {"filter_main", main_thread, ARRAY_LEN(main_thread)},
    {"filter_vcpu", vcpu_thread, ARRAY_LEN(vcpu_thread)},
    {"filter_fetcher", fetcher_thread, ARRAY_LEN(fetcher_thread)},
    {0},
};

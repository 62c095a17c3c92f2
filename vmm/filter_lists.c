/* From the moment before the guest first runs, a thread that makes any system call that its list
 * lacks kills the whole VMM. */
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/if_tun.h>
#include <linux/io_uring.h>
#include <linux/kvm.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/filter_compiler.h"

/* clang-format off */
#define IOCTL(request) WITH(ioctl, 1, request)
#define FUTEX(operation) {SCMP_SYS(futex), 1, (uint32_t)FUTEX_CMD_MASK, operation}

/* Locks, writing to eventfds and the console, signals, and the time. */
#define EVERY_THREAD \
    FUTEX(FUTEX_WAIT), FUTEX(FUTEX_WAIT_BITSET), FUTEX(FUTEX_WAKE), ANY(write), ANY(rt_sigreturn), \
    ANY(restart_syscall), ANY(clock_gettime)

static const struct call vcpu_thread[] = {
    EVERY_THREAD,
    IOCTL(KVM_RUN),
};

static const struct call main_thread[] = {
    EVERY_THREAD,
    /* The event loop. */
    ANY(epoll_wait), ANY(epoll_ctl), ANY(poll), ANY(read), ANY(close), ANY(exit_group),

    /* The heap, none of which is ever code. */
    ANY(brk), WITHOUT(mmap, 2, PROT_EXEC), ANY(mremap), ANY(munmap),
    WITH(madvise, 2, MADV_HUGEPAGE),

    /* Disks, taps, entropy, and the devices' interrupts. */
    ANY(io_uring_enter), ANY(preadv), ANY(preadv2), ANY(pwritev), ANY(pread64), ANY(pwrite64),
    ANY(fdatasync), ANY(writev), IOCTL(TUNSETOFFLOAD), ANY(getrandom), IOCTL(KVM_IRQ_LINE),
    ANY(fstatfs), WITH(fallocate, 1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE),

    /* vsock and the API. */
    WITH(socket, 0, AF_UNIX), ANY(connect), ANY(accept4), ANY(shutdown), ANY(readv), ANY(recvfrom),
    ANY(recvmsg), ANY(sendto), ANY(sendmsg),

    /* Pausing the vCPUs, and ending by a signal with the terminal as it was. */
    ANY(getpid), ANY(gettid), ANY(rt_sigprocmask), ANY(tgkill), IOCTL(TCGETS), IOCTL(TCSETS),
    IOCTL(KVM_KVMCLOCK_CTRL),

    /* Writing a snapshot. */
    ANY(openat), ANY(fstat), ANY(newfstatat), ANY(lseek), ANY(ftruncate), ANY(fsync), ANY(renameat),
    ANY(unlinkat), WITH(fcntl, 1, F_GETFD), WITH(fcntl, 1, F_SETFD), WITH(fcntl, 1, F_GETFL),
    WITH(fcntl, 1, F_SETLEASE), ANY(fchmod), ANY(mincore), ANY(sysinfo),

    /* Layers: the balloon, a drive's new files, and the view, whose process keeps this filter. */
    WITH(madvise, 2, MADV_DONTNEED), WITH(io_uring_register, 1, IORING_REGISTER_FILES_UPDATE),
    WITH(fcntl, 1, F_SETFL), IOCTL(KVM_GET_DIRTY_LOG), IOCTL(KVM_CLEAR_DIRTY_LOG),
    WITH(madvise, 2, MADV_DONTFORK), WITH(madvise, 2, MADV_DOFORK), WITH(clone, 0, SIGCHLD),
    WITH(sched_setscheduler, 1, SCHED_BATCH), WITH(prctl, 0, PR_SET_THP_DISABLE),
    ANY(close_range), ANY(vmsplice),

    /* Reading the machine's state. */
    IOCTL(KVM_CHECK_EXTENSION), IOCTL(KVM_GET_MSR_INDEX_LIST), IOCTL(KVM_GET_MP_STATE),
    IOCTL(KVM_GET_REGS), IOCTL(KVM_GET_SREGS), IOCTL(KVM_GET_XSAVE), IOCTL(KVM_GET_XSAVE2),
    IOCTL(KVM_GET_XCRS), IOCTL(KVM_GET_DEBUGREGS), IOCTL(KVM_GET_LAPIC), IOCTL(KVM_GET_MSRS),
    IOCTL(KVM_GET_TSC_KHZ), IOCTL(KVM_GET_VCPU_EVENTS), IOCTL(KVM_GET_IRQCHIP), IOCTL(KVM_GET_PIT2),
    IOCTL(KVM_GET_CLOCK),
};

/* clang-format on */

const struct call_list filter_lists[] = {
    {"filter_main", main_thread, ARRAY_LEN(main_thread)},
    {"filter_vcpu", vcpu_thread, ARRAY_LEN(vcpu_thread)},
    {0},
};

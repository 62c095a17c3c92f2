/* Runs during the build, and writes the filters as C. A thread that makes any system call that its
 * list lacks, from the moment before the guest first runs, kills the whole VMM. */
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/kvm.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/macros.h"

/* A call is allowed if (argument & mask) == value. Several rules for one call are alternatives. */
struct rule {
    int call;
    unsigned argument;
    uint32_t mask, value;
};

/* clang-format off */
#define ANY(name) {SCMP_SYS(name)}
#define WITH(name, argument, value) {SCMP_SYS(name), argument, UINT32_MAX, (uint32_t)(value)}
#define WITHOUT(name, argument, bits) {SCMP_SYS(name), argument, bits, 0}
#define IOCTL(request) WITH(ioctl, 1, request)
#define FUTEX(operation) {SCMP_SYS(futex), 1, (uint32_t)FUTEX_CMD_MASK, operation}

/* Locks, writing to eventfds and the console, and signals. */
static const struct rule every_thread[] = {
    FUTEX(FUTEX_WAIT), FUTEX(FUTEX_WAIT_BITSET), FUTEX(FUTEX_WAKE),
    ANY(write),        ANY(rt_sigreturn),        ANY(restart_syscall),
};

static const struct rule vcpu_thread[] = {
    IOCTL(KVM_RUN),
};

static const struct rule main_thread[] = {
    /* The event loop. */
    ANY(epoll_wait), ANY(epoll_ctl), ANY(poll), ANY(read), ANY(close), ANY(clock_gettime),
    ANY(exit_group),

    /* The heap, none of which is ever code. */
    ANY(brk), WITHOUT(mmap, 2, PROT_EXEC), ANY(mremap), ANY(munmap),

    /* Disks and entropy. */
    ANY(io_uring_enter), ANY(preadv), ANY(pwritev), ANY(pread64), ANY(pwrite64), ANY(fdatasync),
    ANY(getrandom),

    /* vsock and the API. */
    WITH(socket, 0, AF_UNIX), ANY(connect), ANY(accept4), ANY(shutdown), ANY(readv), ANY(recvfrom),
    ANY(recvmsg), ANY(sendto), ANY(sendmsg),

    /* Pausing the vCPUs, and ending by a signal with the terminal as it was. */
    ANY(getpid), ANY(gettid), ANY(rt_sigprocmask), ANY(tgkill), IOCTL(TCGETS), IOCTL(TCSETS),
    IOCTL(KVM_KVMCLOCK_CTRL),

    /* Writing a snapshot. */
    ANY(openat), ANY(fstat), ANY(newfstatat), ANY(lseek), ANY(ftruncate), ANY(fsync), ANY(renameat),
    ANY(unlinkat), WITH(fcntl, 1, F_GETFD), WITH(fcntl, 1, F_SETFD), WITH(fcntl, 1, F_GETFL),

    /* Reading the machine's state. */
    IOCTL(KVM_CHECK_EXTENSION), IOCTL(KVM_GET_MSR_INDEX_LIST), IOCTL(KVM_GET_MP_STATE),
    IOCTL(KVM_GET_REGS), IOCTL(KVM_GET_SREGS), IOCTL(KVM_GET_XSAVE), IOCTL(KVM_GET_XSAVE2),
    IOCTL(KVM_GET_XCRS), IOCTL(KVM_GET_DEBUGREGS), IOCTL(KVM_GET_LAPIC), IOCTL(KVM_GET_MSRS),
    IOCTL(KVM_GET_TSC_KHZ), IOCTL(KVM_GET_VCPU_EVENTS), IOCTL(KVM_GET_IRQCHIP), IOCTL(KVM_GET_PIT2),
    IOCTL(KVM_GET_CLOCK),
};

/* clang-format on */

static void check(int result, const char *step)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s failed with %d", step, result);
}

static void allow(scmp_filter_ctx filter, const struct rule *rules, size_t count)
{
    for (const struct rule *rule = rules; rule < rules + count; rule++) {
        struct scmp_arg_cmp test = {rule->argument, SCMP_CMP_MASKED_EQ, rule->mask, rule->value};

        check(seccomp_rule_add_exact_array(filter, SCMP_ACT_ALLOW, rule->call, rule->mask != 0,
                                           &test),
              "adding a rule");
    }
}

static void compile(const char *name, const struct rule *rules, size_t count)
{
    static const uint32_t binary_search = 2;
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
    int code = memfd_create("filter", 0);
    struct sock_filter step;
    size_t steps = 0;

    check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS), "setting up");
    /* Installing a filter runs it for every system call there is, so depth costs restore time. */
    check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, binary_search), "setting up");
    allow(filter, every_thread, ARRAY_LEN(every_thread));
    allow(filter, rules, count);
    check(seccomp_export_bpf(filter, code), "compiling");
    seccomp_release(filter);

    printf("\nstatic struct sock_filter %s_steps[] = {\n", name);
    for (; pread(code, &step, sizeof step, (off_t)(steps * sizeof step)) == sizeof step; steps++)
        printf("    {%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
    printf("};\nconst struct sock_fprog %s = {%zu, %s_steps};\n", name, steps, name);
    close(code);
}

int main(int argc, char **argv)
{
    if (argc != 2 || !freopen(argv[1], "w", stdout))
        errx(EXIT_FAILURE, "usage: compile-filters OUTPUT");
    puts("#include \"vmm/filters/filters.h\"");
    compile("filter_main", main_thread, ARRAY_LEN(main_thread));
    compile("filter_vcpu", vcpu_thread, ARRAY_LEN(vcpu_thread));
    return fclose(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

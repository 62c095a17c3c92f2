#include <fcntl.h>
#include <linux/futex.h>
#include <linux/kvm.h>
#include <linux/userfaultfd.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/seccomp.h"
#include "net/gateway/filter.h"
#include "net/interceptor/filter.h"
#include "tests/unit/test.h"
#include "vmm/filters.h"

#define X32_BIT 0x40000000

struct call {
    const struct sock_fprog *filter;
    long number;
    long arguments[5];
};

/* Each has arguments that make it fail or do nothing, since the control really makes it. */
static const struct call forbidden[] = {
    {&filter_main, SYS_execve},
    {&filter_main, SYS_fallocate, {-1, FALLOC_FL_KEEP_SIZE}},
    {&filter_main, SYS_clone3},
    {&filter_main, SYS_clone, {CLONE_NEWUSER | CLONE_FS | SIGCHLD}},
    {&filter_main, SYS_madvise, {0, 0, MADV_REMOVE}},
    {&filter_main, SYS_ptrace, {-1}},
    {&filter_main, SYS_kill, {INT32_MAX}},
    {&filter_main, SYS_prctl, {-1}},
    {&filter_main, SYS_mprotect},
    {&filter_main, SYS_io_uring_setup},
    {&filter_main, SYS_io_uring_register, {-1}},
    {&filter_main, SYS_mmap, {0, 0, PROT_READ | PROT_EXEC}},
    {&filter_main, SYS_socket, {AF_INET, -1}},
    {&filter_main, SYS_futex, {0, FUTEX_LOCK_PI}},
    {&filter_main, SYS_fcntl, {-1, F_SETOWN}},
    {&filter_main, SYS_ioctl, {-1, KVM_CREATE_VM}},
    {&filter_main, SYS_ioctl, {-1, KVM_CREATE_VCPU}},
    {&filter_main, SYS_ioctl, {-1, UFFDIO_REGISTER}},
    {&filter_main, SYS_ioctl, {-1, KVM_RUN}},
    {&filter_main, SYS_ioctl, {-1, TIOCSTI}},
    {&filter_main, X32_BIT | SYS_read, {-1}},
    {&filter_setup, SYS_execve},
    {&filter_setup, SYS_clone, {CLONE_NEWUSER | CLONE_FS | SIGCHLD}},
    {&filter_setup, SYS_unshare},
    {&filter_setup, SYS_ptrace, {-1}},
    {&filter_setup, SYS_kill, {INT32_MAX}},
    {&filter_setup, SYS_mmap, {0, 0, PROT_READ | PROT_EXEC}},
    {&filter_setup, SYS_mprotect, {0, 0, PROT_READ | PROT_EXEC}},
    {&filter_setup, SYS_socket, {AF_NETLINK, -1}},
    {&filter_setup, SYS_ioctl, {-1, TIOCSTI}},
    {&filter_setup_without_rings, SYS_io_uring_register, {-1}},
    {&filter_setup_without_sockets, SYS_io_uring_register, {-1}},
    {&filter_setup_without_sockets, SYS_bind, {-1}},
    {&filter_setup_without_sockets, SYS_connect, {-1}},
    {&filter_setup_without_sockets, SYS_socketpair, {-1}},
    {&filter_fetcher, SYS_openat, {-1}},
    {&filter_fetcher, SYS_mmap, {0, 0, PROT_READ | PROT_EXEC}},
    {&filter_fetcher, SYS_ioctl, {-1, UFFDIO_REGISTER}},
    {&filter_vcpu, SYS_openat, {-1}},
    {&filter_vcpu, SYS_read, {-1}},
    {&filter_vcpu, SYS_mmap},
    {&filter_vcpu, SYS_socket, {AF_UNIX, -1}},
    {&filter_vcpu, SYS_io_uring_enter, {-1}},
    {&filter_vcpu, SYS_ioctl, {-1, KVM_GET_REGS}},
    {&filter_vcpu, X32_BIT | SYS_write, {-1}},
    {&filter_interceptor, SYS_execve},
    {&filter_interceptor, SYS_socket, {AF_INET, -1}},
    {&filter_interceptor, SYS_connect, {-1}},
    {&filter_interceptor, SYS_mmap, {0, 0, PROT_READ | PROT_EXEC}},
    {&filter_gateway, SYS_execve},
    {&filter_gateway, SYS_clone3},
    {&filter_gateway, SYS_openat, {-1}},
    {&filter_gateway, SYS_ioctl, {-1}},
    {&filter_gateway, SYS_bind, {-1}},
    {&filter_gateway, SYS_listen, {-1}},
    {&filter_gateway, SYS_setns, {-1}},
    {&filter_gateway, SYS_mprotect},
    {&filter_gateway, SYS_mmap, {0, 0, PROT_READ | PROT_EXEC}},
    {&filter_gateway, SYS_socket, {AF_UNIX, -1}},
    {&filter_gateway, SYS_socket, {AF_NETLINK, -1}},
    {&filter_gateway, SYS_socket, {AF_PACKET, -1}},
    {&filter_gateway, SYS_setsockopt, {-1, IPPROTO_IP}},
    {&filter_gateway, SYS_fcntl, {-1, F_SETLEASE}},
    {&filter_gateway, X32_BIT | SYS_write, {-1}},
};

static const struct call allowed[] = {
    {&filter_main, SYS_fallocate, {-1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE}},
    {&filter_main, SYS_mmap, {0, 0, PROT_READ | PROT_WRITE}},
    {&filter_main, SYS_socket, {AF_UNIX, -1}},
    {&filter_main, SYS_ioctl, {-1, KVM_GET_REGS}},
    {&filter_setup, SYS_ioctl, {-1, KVM_CREATE_VM}},
    {&filter_vcpu, SYS_ioctl, {-1, KVM_RUN}},
    {&filter_vcpu, SYS_futex, {0, FUTEX_WAKE_PRIVATE}},
    {&filter_gateway, SYS_mmap, {0, 0, PROT_READ | PROT_WRITE}},
    {&filter_gateway, SYS_socket, {AF_INET, -1}},
    {&filter_gateway, SYS_socket, {AF_INET6, -1}},
    {&filter_gateway, SYS_getsockname, {-1}},
    {&filter_interceptor, SYS_mmap, {0, 0, PROT_READ | PROT_WRITE}},
    {&filter_gateway, SYS_setsockopt, {-1, IPPROTO_TCP}},
    {&filter_gateway, SYS_fcntl, {-1, F_SETFL}},
};

/* Makes the call in a child. True if the child lived to tell; if not, the filter killed it. */
static bool survives(const struct call *call, bool filtered)
{
    const long *arguments = call->arguments;
    int ends[2], status;
    char told;

    ck_assert_int_eq(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        if (filtered && seccomp_confine(call->filter, &err) < 0)
            _exit(EXIT_FAILURE);
        syscall(call->number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
                0);
        syscall(SYS_write, ends[1], "!", 1);
        syscall(SYS_exit_group, 0);
    }
    close(ends[1]);
    ck_assert_int_eq(waitpid(child, &status, 0), child);

    bool survived = read(ends[0], &told, 1) == 1;
    close(ends[0]);
    ck_assert(survived || (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS));
    return survived;
}

TEST_EACH(a_forbidden_call_kills_the_process, forbidden)
{
    ck_assert(survives(&forbidden[row], false));
    ck_assert(!survives(&forbidden[row], true));
}

TEST_EACH(an_allowed_call_goes_through, allowed)
{
    ck_assert(survives(&allowed[row], true));
}

TEST(a_sandboxed_vmm_cannot_make_a_socket)
{
    const struct sock_fprog *filters[] = {&filter_setup_without_rings,
                                          &filter_setup_without_sockets};

    for (int forbids = 0; forbids <= 1; forbids++) {
        int status;

        if (fork() == 0) {
            seccomp_confine(filters[forbids], &err);
            syscall(SYS_exit_group, socket(AF_UNIX, SOCK_STREAM, 0) < 0);
        }
        ck_assert(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == forbids);
    }
}

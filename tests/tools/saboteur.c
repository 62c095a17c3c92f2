/* usage: saboteur fail|kill CALL N PROGRAM [ARG...]
 *
 * Runs the program, and counts the system call CALL in it and its descendants. The Nth fails with
 * EIO, or its process is killed. Once every process has ended, it prints "hit", or "missed" if
 * there were fewer, and exits with the program's status. Of ioctls it counts the making of a vCPU.
 */
#include <err.h>
#include <errno.h>
#include <linux/kvm.h>
#include <poll.h>
#include <seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/socket.h"

static _Noreturn void run_watched(const char *call, char **arguments, int report)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

    if (seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 0) < 0 ||
        seccomp_rule_add(filter, SCMP_ACT_NOTIFY, seccomp_syscall_resolve_name(call),
                         strcmp(call, "ioctl") == 0, SCMP_A1(SCMP_CMP_EQ, KVM_CREATE_VCPU)) < 0 ||
        seccomp_load(filter) < 0 ||
        socket_send(report, "", 1, &(struct fd_list){{seccomp_notify_fd(filter)}, 1}) < 0)
        errx(EXIT_FAILURE, "cannot watch the program");
    execv(arguments[0], arguments);
    err(125, "cannot run %s", arguments[0]);
}

static void answer(int calls, long *countdown, bool by_killing)
{
    struct seccomp_notif call = {0};

    if (ioctl(calls, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;

    struct seccomp_notif_resp go_on = {call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    struct seccomp_notif_resp fail = {call.id, .error = -EIO};
    if (--*countdown == 0 && by_killing)
        kill((pid_t)call.pid, SIGKILL);
    else
        ioctl(calls, SECCOMP_IOCTL_NOTIF_SEND, *countdown == 0 ? &fail : &go_on);
}

int main(int argc, char **argv)
{
    struct fd_list calls = {0};
    int ends[2], outcome = 0;

    if (argc < 5 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        errx(EXIT_FAILURE, "usage: saboteur fail|kill CALL N PROGRAM [ARG...]");
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    pid_t program = fork();
    if (program == 0)
        run_watched(argv[2], argv + 4, ends[1]);
    close(ends[1]);
    if (socket_receive(ends[0], &(char){0}, 1, &calls) != 1)
        return EXIT_FAILURE;

    long countdown = strtol(argv[3], NULL, 10);
    for (pid_t ended = 0; ended >= 0;) {
        struct pollfd waiting = {calls.fds[0], POLLIN};
        int status;

        if (poll(&waiting, 1, 5) > 0 && waiting.revents & POLLIN)
            answer(calls.fds[0], &countdown, strcmp(argv[1], "kill") == 0);
        if ((ended = waitpid(-1, &status, WNOHANG)) == program)
            outcome = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
    puts(countdown > 0 ? "missed" : "hit");
    return outcome;
}

/* usage: bench-spawner RUNS REQUEST -- PROGRAM [ARG...] [-- PROGRAM [ARG...]]...
 *
 * Runs the programs in turn, and times each from its spawn to its first byte on stdout. Each
 * program finds REQUEST waiting on a socket at descriptor 3. If its last argument ends in
 * ".socket", REQUEST is also sent to that path as soon as the program listens there.
 *
 * After each run, it prints a line with the program's number, the monotonic times of its spawn and
 * of its first byte, and its number of page faults. */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/clock.h"

#define REQUEST_FD 3
#define PROGRAMS_MAX 8
#define TIMEOUT_MS 10000
/* The pause between runs lets the kernel finish tearing down a VM after its process has exited. */
#define REST_US 5000

/* Uses vfork because it is cheaper than posix_spawn. The cost of the spawn is added to both sides
 * of a ratio, and so distorts it. */
static pid_t spawn(char **argv, int input, int output, int request)
{
    /* NOLINTBEGIN(clang-analyzer-*fork): on Linux, the child has its own descriptors. */
    pid_t pid = vfork();

    if (pid == 0) {
        dup2(input, STDIN_FILENO);
        dup2(output, STDOUT_FILENO);
        dup2(request, REQUEST_FD);
        execv(argv[0], argv);
        _exit(EXIT_FAILURE);
    }
    /* NOLINTEND(clang-analyzer-*fork) */
    if (pid < 0)
        err(EXIT_FAILURE, "cannot start %s", argv[0]);
    return pid;
}

static struct sockaddr_un find_address(char **argv)
{
    struct sockaddr_un address = {AF_UNIX};

    while (argv[1])
        argv++;

    const char *ending = strrchr(*argv, '.');
    if (ending && strcmp(ending, ".socket") == 0)
        snprintf(address.sun_path, sizeof address.sun_path, "%s", *argv);
    return address;
}

/* Sends the request as soon as the program listens. Retrying in a busy loop is the quickest way,
 * provided that the host has a spare CPU. */
static void deliver(int client, const struct sockaddr_un *address, const char *request)
{
    int64_t deadline = deadline_in_ms(TIMEOUT_MS);

    while (connect(client, (const struct sockaddr *)address, sizeof *address) < 0 &&
           clock_now() < deadline)
        sched_yield();
    if (write(client, request, strlen(request)) < 0)
        err(EXIT_FAILURE, "cannot reach %s", address->sun_path);
}

static void time_run(int number, char **argv, const char *request)
{
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = find_address(argv);
    int sockets[2], console[2];
    struct rusage usage;

    if (null < 0 || client < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0 ||
        pipe2(console, O_CLOEXEC) < 0 || write(sockets[0], request, strlen(request)) < 0)
        err(EXIT_FAILURE, "cannot prepare a run");

    struct pollfd output = {.fd = console[0], .events = POLLIN};
    int64_t start = clock_now();
    pid_t pid = spawn(argv, null, console[1], sockets[1]);
    close(console[1]);
    if (address.sun_path[0])
        deliver(client, &address, request);
    poll(&output, 1, TIMEOUT_MS);
    int64_t end = clock_now();

    kill(pid, SIGKILL);
    wait4(pid, NULL, 0, &usage);
    if (!(output.revents & POLLIN))
        errx(EXIT_FAILURE, "%s wrote nothing", argv[0]);
    dprintf(STDOUT_FILENO, "%d %" PRId64 " %" PRId64 " %ld\n", number, start, end,
            usage.ru_minflt + usage.ru_majflt);
    unlink(address.sun_path);
    close(client);
    close(null);
    close(sockets[0]);
    close(sockets[1]);
    close(console[0]);
}

int main(int argc, char **argv)
{
    char **programs[PROGRAMS_MAX];
    int count = 0;

    for (int i = 3; i < argc - 1 && count < PROGRAMS_MAX; i++) {
        if (strcmp(argv[i], "--") == 0) {
            argv[i] = NULL;
            programs[count++] = &argv[++i];
        }
    }
    if (count == 0)
        errx(EXIT_FAILURE, "usage: bench-spawner RUNS REQUEST -- PROGRAM [ARG...] [-- ...]");

    for (long runs = strtol(argv[1], NULL, 10); runs > 0; runs--) {
        for (int i = 0; i < count; i++) {
            time_run(i, programs[i], argv[2]);
            usleep(REST_US);
        }
    }
    return EXIT_SUCCESS;
}

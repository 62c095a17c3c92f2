/* usage: bench-stopwatch PROGRAM [ARG...]
 *
 * Runs the program, and then prints three numbers: the monotonic times of its spawn and of its
 * exit, and the peak resident size in KiB of the largest process that was waited for. */
#include <err.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"

int main(int argc, char **argv)
{
    struct rusage usage;
    int status;
    pid_t pid;

    if (argc < 2)
        errx(EXIT_FAILURE, "usage: bench-stopwatch PROGRAM [ARG...]");

    int64_t start = clock_now();
    if (posix_spawn(&pid, argv[1], NULL, NULL, argv + 1, environ) != 0 ||
        wait4(pid, &status, 0, &usage) < 0)
        errx(EXIT_FAILURE, "cannot run %s", argv[1]);
    int64_t end = clock_now();

    if (status != 0)
        errx(EXIT_FAILURE, "%s failed", argv[1]);
    printf("%" PRId64 " %" PRId64 " %ld\n", start, end, usage.ru_maxrss);
    return EXIT_SUCCESS;
}

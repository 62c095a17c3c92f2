/* usage: bench-stopwatch [--copies N] PROGRAM [ARG...]
 *
 * Runs the program, or N copies of it at once, and then prints three numbers: the monotonic times
 * of the first spawn and of the last exit, and the peak resident size in KiB of the largest process
 * that the last copy waited for. */
#include <err.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"

int main(int argc, char **argv)
{
    bool has_count = argc > 2 && strcmp(argv[1], "--copies") == 0;
    long copies = has_count ? strtol(argv[2], NULL, 10) : 1;
    char **command = argv + (has_count ? 3 : 1);
    struct rusage usage;
    int status;

    if (!command[0] || copies < 1)
        errx(EXIT_FAILURE, "usage: bench-stopwatch [--copies N] PROGRAM [ARG...]");

    int64_t start = clock_now();
    for (long i = 0; i < copies; i++) {
        if (posix_spawn(&(pid_t){0}, command[0], NULL, NULL, command, environ) != 0)
            errx(EXIT_FAILURE, "cannot run %s", command[0]);
    }
    for (long i = 0; i < copies; i++) {
        if (wait4(-1, &status, 0, &usage) < 0 || status != 0)
            errx(EXIT_FAILURE, "%s failed", command[0]);
    }
    int64_t end = clock_now();

    printf("%" PRId64 " %" PRId64 " %ld\n", start, end, usage.ru_maxrss);
    return EXIT_SUCCESS;
}

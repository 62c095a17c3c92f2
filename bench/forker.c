/* usage: bench-forker ID COUNT COMMAND...
 *
 * Forks a sandbox, and runs the command in each child. Prints, as JSON, when each step ended for
 * the first child, and the children's ids. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "sandbox/dayfly.h"

int main(int argc, char **argv)
{
    struct dayfly_exec_options command = {sizeof command, .argv = (const char *const *)argv + 3};
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);
    dayfly_sandbox *children[DAYFLY_FORK_MAX];

    if (argc < 4)
        errx(EXIT_FAILURE, "usage: bench-forker ID COUNT COMMAND...");

    size_t count = strtoul(argv[2], NULL, 10);
    dayfly_sandbox *parent = dayfly_open(argv[1]);
    int64_t called = clock_now();
    if (!parent || dayfly_fork(parent, NULL, children, count) < 0)
        errx(EXIT_FAILURE, "%s", dayfly_error_message());
    for (size_t i = 0; i < count; i++) {
        if (dayfly_exec(children[i], &command, &result) < 0 || result.status != 0)
            errx(EXIT_FAILURE, "the command failed: %s", dayfly_error_message());
    }

    int64_t finished = clock_now();
    const struct dayfly_timings *first = dayfly_timings(children[0]);
    printf("{\"called\": %" PRId64 ", \"frozen\": %" PRId64 ", \"restored\": %" PRId64
           ", \"awake\": %" PRId64 ", \"finished\": %" PRId64 ", \"pause\": %" PRId64
           ", \"ids\": [",
           called, first->template_opened, first->restored, first->awake, finished,
           first->parent_paused_for);
    for (size_t i = 0; i < count; i++)
        printf("%s\"%s\"", i ? ", " : "", dayfly_id(children[i]));
    puts("]}");
    return EXIT_SUCCESS;
}

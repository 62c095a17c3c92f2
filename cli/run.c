#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "cli/attach.h"

static struct dayfly_exec_options command = {sizeof command, DAYFLY_EXEC_INPUT_FD,
                                             .input_fd = STDIN_FILENO};
static bool wants_timings;

static void print_timings(const struct dayfly_timings *timings)
{
    fprintf(stderr,
            "{\"started\": %" PRId64 ", \"template_opened\": %" PRId64
            ", \"keeper_started\": %" PRId64 ", \"restored\": %" PRId64 ", \"awake\": %" PRId64
            ", \"finished\": %" PRId64 "}\n",
            timings->started, timings->template_opened, timings->keeper_started, timings->restored,
            timings->awake, clock_now());
}

static int run(char **operands)
{
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);
    dayfly_sandbox *sandbox = create_attached();

    if (!sandbox)
        return -1;
    command.argv = (const char *const *)operands;

    int outcome = attach_command(sandbox, &command, &result);
    if (wants_timings)
        print_timings(dayfly_timings(sandbox));
    return outcome < 0 ? EXIT_DAYFLY : attach_finish(&result);
}

const struct verb verb_run = {
    "run",
    "[--] CMD [ARG]...",
    run,
    "Run a command in a fresh sandbox, then destroy it",
    "echo hello | dayfly run --timeout 10 -- tr a-z A-Z",
    "The command gets this stdin, stdout and stderr, and by default runs as root in /workspace.\n"
    "The exit status is the command's; or 124 if it ran out of time, 125 if Dayfly failed,\n"
    "126 if it cannot be executed, and 127 if it was not found.",
    (const struct flag[]){
        FLAGS_OF(source_flags),
        FLAGS_OF(identity_flags),
        {"timeout", FLAG_DURATION, &command.timeout_ms, "S", "kill the command after S seconds"},
        {"env", FLAG_LIST, &command.env, "K=V", "set a variable; may be repeated", 'e'},
        {"timings", FLAG_SWITCH, &wants_timings, NULL,
         "print when each step ended, as JSON on stderr"},
        FLAGS_OF(egress_flags),
        {0},
    },
};

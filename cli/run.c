#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "cli/attach.h"
#include "cli/egress.h"

static struct dayfly_create_options creation = {
    sizeof creation, DAYFLY_CREATE_ATTACHED, .ttl_ms = DAYFLY_TTL_NONE, .progress = print_progress};
static struct dayfly_exec_options command = {sizeof command, DAYFLY_EXEC_INPUT_FD,
                                             .input_fd = STDIN_FILENO};
static struct list variables;
static bool cold, trusts, wants_timings;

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
    /* The handle is left for our exit to close, so that the teardown starts no sooner. */
    static dayfly_sandbox *sandbox;
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);

    if (!(creation.egress = egress_from_flags(&verb_run)))
        return EXIT_DAYFLY;
    if (cold)
        creation.flags |= DAYFLY_CREATE_COLD;
    if (trusts)
        creation.flags |= DAYFLY_CREATE_TRUST;
    sandbox = dayfly_create(&creation);
    if (!sandbox)
        return fail_with_library_error();
    command.argv = (const char *const *)operands;
    command.env = variables.items;

    int outcome = attach_command(sandbox, &command, &result);
    if (wants_timings)
        print_timings(dayfly_timings(sandbox));
    return outcome < 0 ? EXIT_DAYFLY : attach_finish(&result);
}

const struct verb verb_run = {
    "run",
    "Run a command in a fresh sandbox, then destroy it",
    "[--] CMD [ARG]...",
    "The command gets this stdin, stdout and stderr, and runs as root in /workspace.\n"
    "The exit status is the command's; or 124 if it ran out of time, 125 if Dayfly failed,\n"
    "126 if it cannot be executed, and 127 if it was not found.",
    "echo hello | dayfly run --timeout 10 -- tr a-z A-Z",
    (const struct flag[]){
        {"template", FLAG_TEXT, &creation.template_name, "NAME", "the template (default base)"},
        {"from", FLAG_TEXT, &creation.snapshot, "NAME",
         "a snapshot or its URL, in place of a template"},
        {"cold", FLAG_SWITCH, &cold, NULL, "boot from that snapshot's disk alone"},
        {"key-file", FLAG_TEXT, &creation.key_file, "FILE", "the key of the snapshot at that URL"},
        {"trust", FLAG_SWITCH, &trusts, NULL,
         "let it keep its private addresses, its proxy and its owner"},
        {"timeout", FLAG_DURATION, &command.timeout_ms, "S", "kill the command after S seconds"},
        {"env", FLAG_LIST, &variables, "K=V", "set a variable; may be repeated", 'e'},
        {"timings", FLAG_SWITCH, &wants_timings, NULL,
         "print when each step ended, as JSON on stderr"},
        {0},
    },
    .shared_flags = egress_flags,
    .least = 1,
    .takes_command = true,
    .run = run,
};

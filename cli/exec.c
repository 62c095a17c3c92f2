#include <stdio.h>

#include "base/log.h"
#include "cli/attach.h"

static struct dayfly_exec_options options = {sizeof options, .input_fd = STDIN_FILENO};
static bool wants_time;

static void report(const struct dayfly_exec_result *result)
{
    double ms = (double)result->duration_us / 1000;

    if (result->pid && wants_json)
        printf("{\"pid\": %d}\n", result->pid);
    else if (result->pid)
        printf("%d\n", result->pid);
    else if (wants_json)
        printf("{\"exit_code\": %d, \"signal\": %d, \"timed_out\": %s, \"out_of_memory\": %s, "
               "\"duration_ms\": %.3f}\n",
               result->status, result->signal, result->timed_out ? "true" : "false",
               result->out_of_memory ? "true" : "false", ms);
    else if (wants_time)
        log_info("exit status %d after %.1f ms", result->status, ms);
}

static int run_in(const char *id)
{
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);
    AUTO_HANDLE *sandbox = dayfly_open_for_use(id);

    if (!sandbox)
        return -1;
    if (attach_command(sandbox, &options, &result) < 0)
        return EXIT_DAYFLY;
    report(&result);
    return attach_finish(&result);
}

static int exec(char **operands)
{
    if (options.flags & DAYFLY_EXEC_DETACH && options.flags != DAYFLY_EXEC_DETACH)
        options.flags = DAYFLY_EXEC_START | (options.flags & DAYFLY_EXEC_TERMINAL);
    if (options.shell && operands[2])
        return verb_refuse("with --shell, the command line is one argument; put it in quotes");
    if (options.shell)
        options.line = operands[1];
    else
        options.argv = (const char *const *)operands + 1;
    return run_in(operands[0]);
}

static const struct flag setting_flags[] = {
    {"env", FLAG_LIST, &options.env, "K=V", "set a variable; may be repeated", 'e'},
    {"cwd", FLAG_TEXT, &options.cwd, "DIR", "the directory (default the sandbox's)"},
    {"user", FLAG_TEXT, &options.user, "NAME",
     "the user, by name or number (default the sandbox's)", 'u'},
    {0},
};

const struct verb verb_exec = {
    "exec",
    "ID [--] CMD [ARG]...",
    exec,
    "Run a command in a sandbox",
    "dayfly exec -it \"$id\" -- bash",
    "The exit status is as for \"dayfly run\". Without -i, stdin is empty.\n"
    "With -d, the flags -i and -t keep its stdin open for a later \"dayfly attach -i\".\n"
    "With --json, each piece of output is a line, and the last line has the status and duration.",
    (const struct flag[]){
        {"timeout", FLAG_DURATION, &options.timeout_ms, "S",
         "kill the command, and all that it started, after S seconds"},
        FLAGS_OF(setting_flags),
        {"interactive", FLAG_BIT, &options.flags, NULL, "pass stdin on", 'i', DAYFLY_EXEC_INPUT_FD},
        {"tty", FLAG_BIT, &options.flags, NULL, "give it a terminal, and let it control this one",
         't', DAYFLY_EXEC_TERMINAL},
        {"detach", FLAG_BIT, &options.flags, NULL,
         "print its process id and leave it running; see \"dayfly attach\"", 'd',
         DAYFLY_EXEC_DETACH},
        {"shell", FLAG_TEXT, &options.shell, "NAME",
         "run CMD as a line in a shell that remembers cd, exports and functions"},
        {"time", FLAG_SWITCH, &wants_time, NULL, "report the duration on stderr"},
        {"json", FLAG_SWITCH, &wants_json, NULL, "print JSON lines"},
        {0},
    },
};

static int open_shell(char **operands)
{
    options.flags = DAYFLY_EXEC_INPUT_FD | DAYFLY_EXEC_TERMINAL;
    options.line = "exec \"${BASH:-/bin/sh}\" -l";
    return run_in(operands[0]);
}

const struct verb verb_shell = {
    "shell",
    "ID",
    open_shell,
    "Open a terminal in a sandbox",
    "dayfly shell \"$id\"",
    "It runs bash as a login shell, or sh if the guest has no bash. For a terminal that you can\n"
    "leave and come back to, use \"dayfly exec -dt\" and \"dayfly attach -it\".",
    setting_flags,
};

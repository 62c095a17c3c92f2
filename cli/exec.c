#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/attach.h"
#include "guest/protocol.h"

static struct dayfly_exec_options options = {sizeof options, .input_fd = STDIN_FILENO};
static struct list variables;
static bool interactive, terminal, detach, wants_json, wants_time;

/* JSON has no bytes, so output travels in base64, a line for each piece as it comes. */
static int print_piece(const char *stream, const uint8_t *data, size_t size)
{
    static char line[FRAME_MAX / 3 * 4 + 64];
    char *end = line + sprintf(line, "{\"stream\": \"%s\", \"base64\": \"", stream);

    text_base64(end, data, size);
    end = stpcpy(end + strlen(end), "\"}\n");
    return attach_write(STDOUT_FILENO, line, (size_t)(end - line));
}

static int print_stdout(void *context, const void *data, size_t size)
{
    (void)context;
    return print_piece("stdout", data, size);
}

static int print_stderr(void *context, const void *data, size_t size)
{
    (void)context;
    return print_piece("stderr", data, size);
}

static void report(const struct dayfly_exec_result *result)
{
    double ms = (double)result->duration_us / 1000;

    if (result->pid && wants_json)
        printf("{\"pid\": %d}\n", result->pid);
    else if (result->pid)
        printf("%d\n", result->pid);
    else if (wants_json)
        printf("{\"exit_code\": %d, \"signal\": %d, \"timed_out\": %s, \"duration_ms\": %.3f}\n",
               result->status, result->signal, result->timed_out ? "true" : "false", ms);
    else if (wants_time)
        log_info("exit status %d after %.1f ms", result->status, ms);
}

static int exec(char **operands)
{
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);

    if (detach && (interactive || terminal))
        return fail_with_usage(&verb_exec, "--detach excludes -i and -t");
    options.flags = (interactive ? DAYFLY_EXEC_INPUT_FD : 0) |
                    (terminal ? DAYFLY_EXEC_TERMINAL : 0) | (detach ? DAYFLY_EXEC_DETACH : 0);
    options.argv = (const char *const *)operands + 1;
    options.env = variables.items;
    if (wants_json) {
        options.on_stdout = print_stdout;
        options.on_stderr = print_stderr;
    }

    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);
    if (!sandbox)
        return fail_with_library_error();
    if (attach_command(sandbox, &options, &result) < 0)
        return EXIT_DAYFLY;
    report(&result);
    return attach_finish(&result);
}

const struct verb verb_exec = {
    "exec",
    "Run a command in a sandbox",
    "ID [--] CMD [ARG]...",
    "The exit status is as for \"dayfly run\". Without -i, stdin is empty.\n"
    "With --json, each piece of output is a line, and the last line has the status and duration.",
    "dayfly exec -it \"$id\" -- bash",
    (const struct flag[]){
        {"timeout", FLAG_DURATION, &options.timeout_ms, "S",
         "kill the command, and all that it started, after S seconds"},
        {"env", FLAG_LIST, &variables, "K=V", "set a variable; may be repeated", 'e'},
        {"cwd", FLAG_TEXT, &options.cwd, "DIR", "the directory (default /workspace)"},
        {"user", FLAG_TEXT, &options.user, "NAME", "the user, by name or number (default root)",
         'u'},
        {"interactive", FLAG_SWITCH, &interactive, NULL, "pass stdin on", 'i'},
        {"tty", FLAG_SWITCH, &terminal, NULL, "give it a terminal, and let it control this one",
         't'},
        {"detach", FLAG_SWITCH, &detach, NULL,
         "print its process id and leave it running; its output is dropped", 'd'},
        {"time", FLAG_SWITCH, &wants_time, NULL, "report the duration on stderr"},
        {"json", FLAG_SWITCH, &wants_json, NULL, "print JSON lines"},
        {0},
    },
    .least = 2,
    .takes_command = true,
    .run = exec,
};

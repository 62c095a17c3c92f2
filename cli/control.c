/* The verbs that control a sandbox's lifecycle: ttl, pause, resume and kill. */
#include <string.h>

#include "cli/cli.h"

/* Opens each sandbox with `find`, and calls `action` on it. A failure is reported, and does not
 * stop the later calls. */
static int for_each(char **ids, dayfly_sandbox *(*find)(const char *id),
                    int (*action)(dayfly_sandbox *sandbox))
{
    int status = EXIT_SUCCESS;

    for (; *ids; ids++) {
        AUTO_HANDLE *sandbox = find(*ids);

        if (!sandbox || action(sandbox) < 0)
            status = verb_report_failure();
    }
    return status;
}

int do_each(char **names, int (*act)(const char *name))
{
    int status = EXIT_SUCCESS;

    dayfly_sweep();
    for (; *names; names++) {
        if (act(*names) < 0)
            status = verb_report_failure();
    }
    return status;
}

static int set_ttl(char **operands)
{
    uint64_t ttl_ms = DAYFLY_TTL_NONE;

    if (strcmp(operands[1], "none") != 0 && !flags_parse_duration(operands[1], &ttl_ms))
        return verb_refuse("\"%s\" is neither \"none\" nor a time above zero, such as 30 or 2h",
                           operands[1]);

    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);
    return sandbox ? dayfly_set_ttl(sandbox, ttl_ms) : -1;
}

static int pause_each(char **ids)
{
    return for_each(ids, dayfly_open_for_use, dayfly_pause);
}

static int resume_each(char **ids)
{
    return for_each(ids, dayfly_open_for_use, dayfly_resume);
}

static int kill_each(char **ids)
{
    return for_each(ids, dayfly_open, dayfly_kill);
}

const struct verb verb_ttl = {
    "ttl",
    "ID S",
    set_ttl,
    "Give a sandbox S seconds to live, from now",
    "dayfly ttl \"$id\" 600",
    "S may also be such as 10m or 2h, or \"none\" to make the sandbox persistent.",
};

const struct verb verb_pause = {
    "pause",
    "ID...",
    pause_each,
    "Stop a sandbox's vCPUs and devices",
    "dayfly pause \"$id\"",
    "Its clocks, its TTL and its commands' time-outs run on.",
};

const struct verb verb_resume = {
    "resume", "ID...", resume_each, "Let a paused sandbox go on", "dayfly resume \"$id\"",
};

const struct verb verb_kill = {
    "kill",
    "ID...",
    kill_each,
    "Destroy sandboxes, with all that is in them",
    "dayfly kill \"$id\"",
};

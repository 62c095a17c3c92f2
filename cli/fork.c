#include <signal.h>
#include <stdio.h>

#include "cli/cli.h"

static struct dayfly_fork_options options = {sizeof options, .egress = &egress};
static uint64_t count = 1;
static bool persistent;

static void print_children(dayfly_sandbox *const *children)
{
    AUTO_JSON *ids = json_array();
    const struct dayfly_timings *timings = dayfly_timings(children[0]);

    for (size_t i = 0; i < count; i++) {
        json_array_append_new(ids, json_string(dayfly_id(children[i])));
        if (!wants_json)
            puts(dayfly_id(children[i]));
    }
    if (wants_json)
        print_json(json_pack("{sO sI}", "ids", ids, "parent_paused_us",
                             (json_int_t)timings->parent_paused_for / 1000));
}

static int fork_sandbox(char **operands)
{
    dayfly_sandbox *children[DAYFLY_FORK_MAX];

    TRY(choose_ttl(&options.ttl_ms, persistent));
    if (count > DAYFLY_FORK_MAX)
        return verb_refuse("--count takes at most %d", DAYFLY_FORK_MAX);

    AUTO_HANDLE *parent = dayfly_open_for_use(operands[0]);
    if (!parent || dayfly_fork(parent, &options, children, count) < 0)
        return -1;
    signal(SIGPIPE, SIG_IGN);
    print_children(children);

    /* Nobody can use children whose ids could not be printed, so they are killed. */
    bool told = fflush(stdout) == 0 && !ferror(stdout);
    for (size_t i = 0; i < count; i++) {
        if (!told)
            dayfly_kill(children[i]);
        dayfly_close(children[i]);
    }
    return told ? EXIT_SUCCESS : EXIT_DAYFLY;
}

const struct verb verb_fork = {
    "fork",
    "ID",
    fork_sandbox,
    "Copy a running sandbox, and print the ids of the copies",
    "for child in $(dayfly fork --count 3 \"$id\"); do dayfly exec \"$child\" -- hostname; done",
    "Each child has the parent's processes, memory and disk from one instant. It has the parent's\n"
    "labels and egress policy too, which options change as \"egress set\" would. The parent runs "
    "on.",
    (const struct flag[]){
        {"count", FLAG_COUNT, &count, "N", "how many (default 1)", 'n'},
        {"ttl", FLAG_DURATION, &options.ttl_ms, "S", "destroy each after S seconds (default 1h)"},
        {"persistent", FLAG_SWITCH, &persistent, NULL, "keep each until it is killed"},
        {"label", FLAG_LIST, &options.labels, "K=V", "add or replace a label; may be repeated"},
        FLAGS_OF(json_flags),
        FLAGS_OF(egress_flags),
        {0},
    },
};

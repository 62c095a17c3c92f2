#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/egress.h"
#include "jailer/cgroup.h"
#include "sandbox/api.h"
#include "sandbox/berth.h"

static struct dayfly_create_options options = {sizeof options, .progress = print_progress};
static struct list labels;
static const char *berth;
static bool persistent, foreground, cold, trusts, wants_json;

static int note_persistent_keeper(void *keeper, const struct dayfly_info *info)
{
    *(pid_t *)keeper = info->ttl_left_ms == DAYFLY_TTL_NONE ? (pid_t)info->keeper_pid : 0;
    return 0;
}

/* A persistent sandbox's keeper gets the signal, and hibernates or stops it. A sandbox that cannot
 * be asked may be persistent, so it is not killed. */
static int pass_stop_on(dayfly_sandbox *sandbox)
{
    pid_t keeper = 0;

    if (!(options.flags & DAYFLY_CREATE_ATTACHED))
        TRY(dayfly_inspect(sandbox, note_persistent_keeper, &keeper));
    if (keeper == 0)
        return dayfly_kill(sandbox);
    kill(keeper, SIGTERM);
    return dayfly_wait(sandbox);
}

/* One that has been hibernated is not ours to stop any more. */
static int supervise(dayfly_sandbox *sandbox, int signals)
{
    struct pollfd waits[] = {{signals, POLLIN}, {dayfly_wait_fd(sandbox), POLLIN}};

    while (poll(waits, ARRAY_LEN(waits), -1) <= 0)
        continue;
    if (!waits[1].revents)
        return pass_stop_on(sandbox) < 0 ? fail_with_library_error() : EXIT_SUCCESS;
    if (dayfly_wait(sandbox) < 0)
        return fail_with_library_error();
    log_info("%s", dayfly_error_message());
    return EXIT_SUCCESS;
}

/* A guest's memory can count twice while it is being forked. Nomad gives a task its memory_max only
 * if the whole cluster oversubscribes, so the task of Dayfly's job sets that limit itself. */
static int raise_allocation_limit(struct error *err)
{
    const char *allocation = getenv("NOMAD_ALLOC_ID");
    struct cgroup own;
    uint64_t mib;

    if (!allocation ||
        !text_to_number(getenv("NOMAD_META_dayfly_memory_max_mib") ?: "", UINT32_MAX, &mib))
        return 0;
    TRY(cgroup_plan(&own, "", CGROUP_UNDER_CALLER, err));
    for (struct cgroup_place *place = own.places; place < own.places + own.count; place++) {
        *strrchr(place->path, '/') = '\0';
        if (!strstr(place->path, allocation))
            place->controllers = 0; /* some other cgroup, which is not ours to change */
    }
    if (cgroup_limit_memory(&own, mib * MIB, err) < 0)
        return error_wrap(err, "cannot raise the allocation's limit on memory");
    return 0;
}

static int create_in_berth(void)
{
    if (!foreground || options.template_name || options.snapshot || options.ttl_ms || persistent ||
        cold || trusts || options.key_file || labels.count || wants_json || egress_is_given())
        return fail_with_usage(&verb_create, "--berth goes with --foreground, and nothing else");

    AUTO_CLOSE int signals = catch_stop_signals();
    if (signals < 0)
        return EXIT_DAYFLY;

    AUTO_HANDLE *sandbox = berth_serve(berth, signals, last_error());
    return sandbox ? supervise(sandbox, signals) : fail_with_library_error();
}

static int create(char **operands)
{
    (void)operands;
    if (foreground && raise_allocation_limit(last_error()) < 0)
        return fail_with_library_error();
    if (berth)
        return create_in_berth();
    if (persistent && options.ttl_ms)
        return fail_with_usage(&verb_create, "--ttl and --persistent exclude one another");
    if (persistent)
        options.ttl_ms = DAYFLY_TTL_NONE;
    if (foreground)
        options.flags = DAYFLY_CREATE_IN_CALLERS_CGROUP | (persistent ? 0 : DAYFLY_CREATE_ATTACHED);
    if (cold)
        options.flags |= DAYFLY_CREATE_COLD;
    if (trusts)
        options.flags |= DAYFLY_CREATE_TRUST;
    options.labels = labels.items;
    if (!(options.egress = egress_from_flags(&verb_create)))
        return EXIT_DAYFLY;

    AUTO_HANDLE *sandbox = dayfly_create(&options);
    if (!sandbox)
        return fail_with_library_error();

    AUTO_CLOSE int signals = foreground ? catch_stop_signals() : -1;
    signal(SIGPIPE, SIG_IGN);
    if (wants_json)
        print_json(json_pack("{ss}", "id", dayfly_id(sandbox)));
    else
        puts(dayfly_id(sandbox));

    /* A sandbox whose id nobody got is of no use. */
    if (fflush(stdout) != 0 || (foreground && signals < 0)) {
        dayfly_kill(sandbox);
        return EXIT_DAYFLY;
    }
    return foreground ? supervise(sandbox, signals) : EXIT_SUCCESS;
}

const struct verb verb_create = {
    "create",
    "Create a sandbox that lives on, and print its id",
    "",
    NULL,
    "id=$(dayfly create --ttl 10m --label job=42)",
    (const struct flag[]){
        {"template", FLAG_TEXT, &options.template_name, "NAME", "the template (default base)"},
        {"from", FLAG_TEXT, &options.snapshot, "NAME",
         "a snapshot or its URL, in place of a template"},
        {"cold", FLAG_SWITCH, &cold, NULL, "boot from that snapshot's disk alone"},
        {"key-file", FLAG_TEXT, &options.key_file, "FILE", "the key of the snapshot at that URL"},
        {"trust", FLAG_SWITCH, &trusts, NULL,
         "let it keep its private addresses, its proxy and its owner"},
        {"ttl", FLAG_DURATION, &options.ttl_ms, "S", "destroy it after S seconds (default 1h)"},
        {"persistent", FLAG_SWITCH, &persistent, NULL,
         "keep it until it is killed, through any crash"},
        {"label", FLAG_LIST, &labels, "K=V", "attach a label; may be repeated"},
        {"foreground", FLAG_SWITCH, &foreground, NULL,
         "stay attached, in this cgroup; SIGTERM destroys it, unless it is persistent"},
        {"berth", FLAG_TEXT, &berth, "NAME",
         "with that: let dayflyd say what to create, for Nomad"},
        {"json", FLAG_SWITCH, &wants_json, NULL, "print JSON"},
        {0},
    },
    .shared_flags = egress_flags,
    .run = create,
};

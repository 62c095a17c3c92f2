#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/cli.h"
#include "jailer/cgroup.h"

#define DEFAULTS \
    sizeof(struct dayfly_create_options), .progress = verb_print_progress, .egress = &egress

struct dayfly_create_options create_options = {DEFAULTS};

static struct dayfly_transfer_options transfer = DAYFLY_OPTIONS(dayfly_transfer_options);
static const char *berth;
static bool persistent, foreground;

const struct flag source_flags[] = {
    {"template", FLAG_TEXT, &create_options.template_name, "NAME", "the template (default base)"},
    {"from", FLAG_TEXT, &create_options.snapshot, "NAME",
     "a snapshot or its URL, in place of a template"},
    {"image", FLAG_TEXT, &create_options.image, "IMAGE",
     "an OCI image, in place of a template; its first use builds one"},
    {"cpus", FLAG_COUNT, &create_options.cpus, "N", "vCPUs; the first use of a size bakes it"},
    {"memory", FLAG_SIZE, &create_options.memory_mib, "SIZE", "memory, such as 512M or 2G"},
    {"disk", FLAG_SIZE, &create_options.disk_mib, "SIZE", "the disk's size"},
    {"cold", FLAG_BIT, &create_options.flags, NULL, "boot from that snapshot's disk alone",
     .number = DAYFLY_CREATE_COLD},
    {"key-file", FLAG_TEXT, &transfer.key_file, "FILE", "the key of the snapshot at that URL"},
    {"trust", FLAG_BIT, &transfer.flags, NULL,
     "let it keep its private addresses, its proxy and its owner", .number = DAYFLY_TRANSFER_TRUST},
    {0},
};

const struct flag identity_flags[] = {
    {"user", FLAG_TEXT, &create_options.user, "NAME", "the user of its commands and new files",
     'u'},
    {"cwd", FLAG_TEXT, &create_options.cwd, "DIR",
     "their directory, which is made if it is missing"},
    {0},
};

static dayfly_sandbox *create_from_flags(void)
{
    create_options.transfer = transfer.key_file || transfer.flags ? &transfer : NULL;
    return dayfly_create(&create_options);
}

dayfly_sandbox *create_attached(void)
{
    /* The handle stays open until this process exits, so that the teardown starts no sooner. */
    static dayfly_sandbox *sandbox;

    create_options.flags |= DAYFLY_CREATE_ATTACHED;
    create_options.ttl_ms = DAYFLY_TTL_NONE;
    return sandbox = create_from_flags();
}

int choose_ttl(uint64_t *ttl_ms, bool is_persistent)
{
    if (is_persistent && *ttl_ms)
        return verb_refuse("--ttl and --persistent exclude one another");
    *ttl_ms = is_persistent ? DAYFLY_TTL_NONE : *ttl_ms;
    return 0;
}

static int note_persistent_keeper(void *keeper, const struct dayfly_info *info)
{
    *(pid_t *)keeper = info->ttl_left_ms == DAYFLY_TTL_NONE ? (pid_t)info->keeper_pid : 0;
    return 0;
}

/* Stops the sandbox after this process has received a signal. A disposable sandbox is killed. For a
 * persistent one, the keeper gets SIGTERM, and hibernates or stops it. A sandbox that cannot be
 * inspected may be persistent, so it is not killed. */
static int pass_stop_on(dayfly_sandbox *sandbox)
{
    pid_t keeper = 0;

    if (!(create_options.flags & DAYFLY_CREATE_ATTACHED))
        TRY(dayfly_inspect(sandbox, note_persistent_keeper, &keeper));
    if (keeper == 0)
        return dayfly_kill(sandbox);
    kill(keeper, SIGTERM);
    return dayfly_wait(sandbox);
}

/* Waits until a signal arrives or the sandbox ends. If both have happened, the signal is ignored,
 * because this process must not stop a sandbox that has been hibernated. */
static int supervise(dayfly_sandbox *sandbox, int signals)
{
    struct pollfd waits[] = {{signals, POLLIN}, {dayfly_wait_fd(sandbox), POLLIN}};

    while (poll(waits, ARRAY_LEN(waits), -1) <= 0)
        continue;
    if (!waits[1].revents)
        return pass_stop_on(sandbox);
    TRY(dayfly_wait(sandbox));
    log_info("%s", dayfly_error_message());
    return EXIT_SUCCESS;
}

/* Raises the memory limit of the Nomad allocation that this process runs in, because a guest's
 * memory can be charged twice during a fork. Nomad applies a task's memory_max only if the whole
 * cluster allows oversubscription, so the task of Dayfly's job sets that limit itself. */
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
            place->controllers = 0; /* this cgroup is not the allocation's, so leave it alone */
    }
    if (cgroup_limit_memory(&own, mib * MIB, err) < 0)
        return error_wrap(err, "cannot raise the allocation's limit on memory");
    return 0;
}

static int create_in_berth(void)
{
    static const struct dayfly_create_options defaults = {DEFAULTS};

    if (!foreground || memcmp(&create_options, &defaults, sizeof defaults) != 0 || persistent ||
        transfer.flags || transfer.key_file || wants_json || egress_is_given())
        return verb_refuse("--berth goes with --foreground, and nothing else");

    AUTO_CLOSE int signals = io_catch_signals((int[]){SIGTERM, SIGINT, 0});
    if (signals < 0)
        return EXIT_DAYFLY;

    AUTO_HANDLE *sandbox = dayfly_berth_serve(berth, signals);
    return sandbox ? supervise(sandbox, signals) : -1;
}

static int create(char **operands)
{
    (void)operands;
    TRY(foreground ? raise_allocation_limit(last_error()) : 0);
    if (berth)
        return create_in_berth();
    TRY(choose_ttl(&create_options.ttl_ms, persistent));
    if (foreground)
        create_options.flags |=
            DAYFLY_CREATE_IN_CALLERS_CGROUP | (persistent ? 0 : DAYFLY_CREATE_ATTACHED);

    AUTO_HANDLE *sandbox = create_from_flags();
    if (!sandbox)
        return -1;

    AUTO_CLOSE int signals = foreground ? io_catch_signals((int[]){SIGTERM, SIGINT, 0}) : -1;
    signal(SIGPIPE, SIG_IGN);
    if (wants_json)
        print_json(json_pack("{ss}", "id", dayfly_id(sandbox)));
    else
        puts(dayfly_id(sandbox));

    /* Nobody can use a sandbox whose id could not be printed, so it is killed. */
    if (fflush(stdout) != 0 || (foreground && signals < 0)) {
        dayfly_kill(sandbox);
        return EXIT_DAYFLY;
    }
    return foreground ? supervise(sandbox, signals) : EXIT_SUCCESS;
}

const struct verb verb_create = {
    "create",
    "",
    create,
    "Create a sandbox that lives on, and print its id",
    "id=$(dayfly create --ttl 10m --label job=42)",
    .flags =
        (const struct flag[]){
            FLAGS_OF(source_flags),
            FLAGS_OF(identity_flags),
            {"env", FLAG_LIST, &create_options.env, "K=V",
             "set a variable for all its commands; may be repeated", 'e'},
            {"ttl", FLAG_DURATION, &create_options.ttl_ms, "S",
             "destroy it after S seconds (default 1h)"},
            {"persistent", FLAG_SWITCH, &persistent, NULL,
             "keep it until it is killed, through any crash"},
            {"label", FLAG_LIST, &create_options.labels, "K=V", "attach a label; may be repeated"},
            {"foreground", FLAG_SWITCH, &foreground, NULL,
             "stay attached, in this cgroup; SIGTERM destroys it, unless it is persistent"},
            {"berth", FLAG_TEXT, &berth, "NAME",
             "with --foreground: let dayflyd say what to create, for Nomad"},
            FLAGS_OF(json_flags),
            FLAGS_OF(egress_flags),
            {0},
        },
};

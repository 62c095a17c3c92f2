/* Creating a sandbox, from a template's bake or from a snapshot. */
#include <errno.h>
#include <inttypes.h>

#include "sandbox/agent.h"
#include "sandbox/guest_defaults.h"
#include "sandbox/overrides.h"
#include "sandbox/secrets.h"
#include "sandbox/snapshots.h"
#include "sandbox/template/bake.h"
#include "sandbox/template/cold.h"
#include "sandbox/template/image.h"
#include "sandbox/template/plan.h"
#include "sandbox/template/prepare.h"
#include "sandbox/template/provision.h"
#include "sandbox/trust.h"

#define AT_TTL_FLAGS (DAYFLY_CREATE_HIBERNATE_AT_TTL | DAYFLY_CREATE_STOP_AT_TTL)

struct creation {
    struct dayfly_create_options options;
    struct progress progress;
    struct overrides overrides;
    struct size size;
    struct blob defaults;     /* the request to the agent */
    struct template template; /* stays closed if the sandbox starts from a snapshot */
    struct launch launch;
    enum on_ttl on_ttl;
};

static void creation_close(struct creation *creation)
{
    overrides_free(&creation->overrides);
    blob_free(&creation->defaults);
    template_close(&creation->template);
}

/* If the VMM refuses the bake, the bake is damaged or needs a feature that this host's KVM no
 * longer offers. The template is then baked again, once. */
static dayfly_sandbox *from_template(struct creation *creation, struct error *err)
{
    const struct dayfly_create_options *options = &creation->options;
    char for_image[TEMPLATE_NAME_MAX + 1];
    const char *name = options->image ? for_image : options->template_name ?: DEFAULT_TEMPLATE;
    AUTO(snapshot_close) struct snapshot settings = SNAPSHOT_INIT;
    AUTO(fd_list_close) struct fd_list refused = {0};
    struct launch launch = creation->launch;

    if (overrides_apply(&creation->overrides, &settings, err) < 0 ||
        (options->image &&
         image_prepare(options->image, options->disk_mib, for_image, &creation->progress, err) < 0))
        return NULL;
    for (;;) {
        AUTO(fd_list_close) struct fd_list bake = {0};

        if (template_prepare(&creation->template, name, creation->size, &bake, &refused,
                             &creation->progress, err) < 0)
            return NULL;

        struct snapshot from = bake_as_snapshot(&creation->template, &bake, &settings);
        from.spec.lifecycle.on_ttl = creation->on_ttl;
        launch.from = &from;
        launch.start.from_bake = true;
        dayfly_sandbox *sandbox = launch_run(&launch, err);
        if (sandbox || err->code != EBADMSG || refused.count > 0)
            return sandbox;
        progress_say(&creation->progress, "%s", err->message);
        refused = fd_list_split(&bake, bake.count);
    }
}

static dayfly_sandbox *boot(struct launch launch, const struct progress *progress,
                            struct error *err)
{
    dayfly_sandbox *sandbox = cold_boot(launch, progress, err);

    launch.bare = true;
    return sandbox || !cold_boot_failed_in_guest(err) ? sandbox : cold_boot(launch, progress, err);
}

static int check_snapshot_size(struct sandbox_spec spec, struct size size, struct error *err)
{
    struct sandbox_spec taken = spec;

    if (!spec_resize(&spec, size))
        return 0;
    return error_set(err, EINVAL,
                     "a snapshot keeps its size, which is %" PRIu64 " vCPU%s, %" PRIu64
                     " MiB of memory and %" PRIu64 " MiB of disk",
                     taken.cpus, taken.cpus == 1 ? "" : "s", taken.memory_mib, taken.disk_mib);
}

static int amend_snapshot(const struct creation *creation, struct snapshot *snapshot,
                          struct error *err)
{
    TRY(check_snapshot_size(snapshot->spec, creation->size, err));
    snapshot->spec.lifecycle.on_ttl = creation->on_ttl;
    return overrides_apply(&creation->overrides, snapshot, err);
}

static dayfly_sandbox *from_snapshot(const struct creation *creation, struct error *err)
{
    AUTO(open_snapshot_close) dayfly_snapshot snapshot = OPEN_SNAPSHOT_INIT;
    const struct dayfly_create_options *options = &creation->options;
    struct launch launch = creation->launch;
    bool cold = launch.start.cold;
    dayfly_sandbox *sandbox = NULL;

    launch.from = &snapshot.files;
    if (snapshot_open(&snapshot, options->snapshot, cold ? STORED_DISK : STORED_WHOLE,
                      options->transfer, creation->progress, creation->overrides.policy,
                      err) == 0 &&
        amend_snapshot(creation, &snapshot.files, err) == 0 &&
        !(sandbox = cold ? boot(launch, &creation->progress, err) : launch_run(&launch, err)))
        error_record_context(err, "snapshot \"%s\"", options->snapshot);
    if (!sandbox && !cold && err->code == EBADMSG)
        error_record_hint(err, "with --cold it boots from its disk alone, with its files but "
                               "without its processes");
    return sandbox;
}

/* A persistent sandbox must have its defaults after a crash too, or its commands would run as root.
 * A disk that boots cold may lack the trust that its snapshot's memory had. */
static int set_defaults(dayfly_sandbox *sandbox, const struct creation *creation, struct error *err)
{
    const struct dayfly_create_options *options = &creation->options;
    bool is_persistent = ttl_is_none(options->ttl_ms) && !(options->flags & DAYFLY_CREATE_ATTACHED);

    TRY(guest_defaults_send(sandbox, &creation->defaults, err));
    if (secrets_change_adds(creation->overrides.secrets) || creation->launch.start.cold)
        TRY(trust_install(sandbox, err));
    if (creation->defaults.size == 0 || !is_persistent)
        return 0;
    return agent_request(sandbox, FRAME_SYNC, NULL, 0, AGENT_LONG_TIMEOUT_MS, err);
}

/* Runs the template's start command. The time that it needs to get ready does not count against the
 * TTL. */
static int run_start(dayfly_sandbox *sandbox, const struct creation *creation, struct error *err)
{
    uint64_t ttl_ms = creation->options.ttl_ms;
    bool has_ttl = !ttl_is_none(ttl_ms);

    if (!template_defers_start(&creation->template))
        return 0;
    TRY(has_ttl ? dayfly_set_ttl(sandbox, DAYFLY_TTL_DEFAULT_MS) : 0);
    TRY(provision_fresh(sandbox, &creation->template, &creation->progress, err));
    return has_ttl ? dayfly_set_ttl(sandbox, ttl_ms ?: DAYFLY_TTL_DEFAULT_MS) : 0;
}

/* Checks the caller's options, and turns them into the overrides and the keeper's start request. */
static int read_options(struct creation *creation, const struct dayfly_create_options *given,
                        struct error *err)
{
    const struct dayfly_create_options *options = &creation->options;

    TRY(api_read_options(&creation->options, sizeof *options, given, err));
    TRY(api_check_flags(options->flags, LAUNCH_FLAGS | DAYFLY_CREATE_COLD | AT_TTL_FLAGS, err));
    if (options->flags & AT_TTL_FLAGS && options->flags & DAYFLY_CREATE_ATTACHED)
        return error_set(err, EINVAL, "an attached sandbox cannot hibernate at its TTL");
    creation->on_ttl = options->flags & DAYFLY_CREATE_STOP_AT_TTL        ? ON_TTL_STOP
                       : options->flags & DAYFLY_CREATE_HIBERNATE_AT_TTL ? ON_TTL_HIBERNATE
                                                                         : ON_TTL_END;
    creation->progress = (struct progress){options->progress, options->context};
    creation->launch = (struct launch){
        .flags = options->flags, .ttl_ms = options->ttl_ms, .berth = options->berth};
    creation->launch.start.cold = options->flags & DAYFLY_CREATE_COLD;
    if (options->snapshot && options->template_name)
        return error_set(err, EINVAL, "a snapshot has its own template, so name only one of them");
    if (options->image && (options->snapshot || options->template_name))
        return error_set(err, EINVAL, "an image stands in place of a template or a snapshot");
    if (creation->launch.start.cold && !options->snapshot)
        return error_set(err, EINVAL, "a cold boot starts from a snapshot's disk, so name one");
    if (options->transfer && !(options->snapshot && location_is_url(options->snapshot)))
        return error_set(err, EINVAL,
                         "a key file and trust are for a snapshot at a URL, so name one");
    creation->size = (struct size){options->cpus, options->memory_mib, options->disk_mib};
    /* The image's template has a larger disk if its first create asked for one. */
    if (options->image && !options->disk_mib)
        creation->size.disk_mib = PLAN_DISK_MIB;
    TRY(size_check(creation->size, err));
    TRY(guest_defaults_compose(&creation->defaults, options->user, options->cwd, options->env,
                               err));
    return overrides_read(&creation->overrides, options->labels, options->egress, err);
}

static int create(const struct dayfly_create_options *options, dayfly_sandbox **created,
                  struct error *err)
{
    AUTO(creation_close) struct creation creation = {.template = TEMPLATE_INIT};
    int64_t started = clock_now();

    TRY(read_options(&creation, options, err));

    bool is_copy = creation.options.snapshot != NULL;
    AUTO_LAUNCHED *sandbox =
        is_copy ? from_snapshot(&creation, err) : from_template(&creation, err);
    if (!sandbox)
        return -1;
    TRY(creation.launch.start.cold ? 0
                                   : agent_wake(sandbox, is_copy ? WAKE_COPY : WAKE_FRESH, err));
    TRY(set_defaults(sandbox, &creation, err));
    TRY(run_start(sandbox, &creation, err));
    TRY(launch_release(sandbox, &creation.launch, err));
    sandbox->timings.started = started;
    *created = sandbox_take(&sandbox);
    return 0;
}

dayfly_sandbox *dayfly_create(const struct dayfly_create_options *options)
{
    dayfly_sandbox *sandbox = NULL;

    if (create(options, &sandbox, last_error()) < 0)
        error_record_context(last_error(), "cannot create a sandbox");
    return sandbox;
}

#include <errno.h>

#include "base/clock.h"
#include "sandbox/agent.h"
#include "sandbox/launch.h"
#include "sandbox/overrides.h"
#include "sandbox/snapshots.h"
#include "sandbox/template/bake.h"
#include "sandbox/template/cold.h"
#include "sandbox/template/prepare.h"
#include "sandbox/template/provision.h"
#include "sandbox/transfer/snapshots.h"
#include "store/location.h"

/* A bake that the VMM cannot use is damaged, or needs what this host's KVM no longer offers. */
static dayfly_sandbox *from_template(struct template *template,
                                     const struct dayfly_create_options *options,
                                     const struct overrides *overrides, struct error *err)
{
    const char *name = options->template_name ? options->template_name : DEFAULT_TEMPLATE;
    struct progress progress = {options->progress, options->context};
    AUTO(snapshot_close) struct snapshot described = SNAPSHOT_INIT;
    AUTO(fd_list_close) struct fd_list refused = {0};

    if (overrides_apply(overrides, &described, err) < 0)
        return NULL;
    for (;;) {
        AUTO(fd_list_close) struct fd_list bake = {0};

        if (template_prepare(template, name, &bake, &refused, &progress, err) < 0)
            return NULL;

        struct snapshot from = bake_lend(template, &bake, &described);
        dayfly_sandbox *sandbox =
            launch_run(&(struct launch){&from, options->flags, options->ttl_ms}, err);
        if (sandbox || err->code != EBADMSG || refused.count > 0)
            return sandbox;
        progress_say(&progress, "%s", err->message);
        refused = fd_list_split(&bake, bake.count);
    }
}

static int open_snapshot(struct pulled_snapshot *pulled,
                         const struct dayfly_create_options *options,
                         const struct overrides *overrides, struct error *err)
{
    AUTO(manifest_free) struct manifest manifest = {0};

    if (location_is_url(options->snapshot)) {
        pulled->is_trusted = options->flags & DAYFLY_CREATE_TRUST;
        pulled->change = overrides->policy;
        TRY(key_file_read(&pulled->key, options->key_file, err));
        return snapshot_pull(pulled, options->snapshot,
                             &(struct progress){options->progress, options->context}, err);
    }
    return (options->flags & DAYFLY_CREATE_COLD ? named_open_disk : named_open)(
        &pulled->snapshot, &manifest, options->snapshot, err);
}

static dayfly_sandbox *boot(struct launch launch, const struct progress *progress,
                            struct error *err)
{
    dayfly_sandbox *sandbox = cold_boot(launch, progress, err);

    launch.bare = true;
    return sandbox || !cold_boot_was_undone(err) ? sandbox : cold_boot(launch, progress, err);
}

static dayfly_sandbox *from_snapshot(const struct dayfly_create_options *options,
                                     const struct overrides *overrides, struct error *err)
{
    AUTO(pulled_snapshot_close) struct pulled_snapshot pulled = PULLED_SNAPSHOT_INIT;
    struct launch launch = {&pulled.snapshot, options->flags, options->ttl_ms};
    struct progress progress = {options->progress, options->context};
    bool cold = options->flags & DAYFLY_CREATE_COLD;
    dayfly_sandbox *sandbox = NULL;

    if (open_snapshot(&pulled, options, overrides, err) == 0 &&
        overrides_apply(overrides, &pulled.snapshot, err) == 0 &&
        !(sandbox = cold ? boot(launch, &progress, err) : launch_run(&launch, err)))
        error_record_context(err, "snapshot \"%s\"", options->snapshot);
    if (!sandbox && !cold && err->code == EBADMSG)
        error_record_hint(err, "with --cold it boots from its disk alone, with its files but "
                               "without its processes");
    return sandbox;
}

/* The time that the command takes to get ready is not taken from the caller's TTL. */
static int run_start(dayfly_sandbox *sandbox, const struct template *template,
                     const struct dayfly_create_options *options, struct error *err)
{
    bool has_ttl = options->ttl_ms <= INT64_MAX;

    if (!template_defers_start(template))
        return 0;
    TRY(has_ttl ? dayfly_set_ttl(sandbox, DEFAULT_TTL_MS) : 0);
    TRY(provision_fresh(sandbox, template, &(struct progress){options->progress, options->context},
                        err));
    return has_ttl ? dayfly_set_ttl(sandbox, options->ttl_ms ?: DEFAULT_TTL_MS) : 0;
}

static int create(const struct dayfly_create_options *options, dayfly_sandbox **created,
                  struct error *err)
{
    AUTO(overrides_free) struct overrides overrides = {0};
    AUTO(template_close) struct template template = TEMPLATE_INIT;
    bool cold = options->flags & DAYFLY_CREATE_COLD;
    int64_t started = clock_now();

    TRY(api_check_flags(options->flags, LAUNCH_FLAGS | DAYFLY_CREATE_COLD | DAYFLY_CREATE_TRUST,
                        err));
    if (options->snapshot && options->template_name)
        return error_set(err, EINVAL, "a snapshot has its own template, so name only one of them");
    if (cold && !options->snapshot)
        return error_set(err, EINVAL, "a cold boot starts from a snapshot's disk, so name one");
    if ((options->key_file || options->flags & DAYFLY_CREATE_TRUST) &&
        !(options->snapshot && location_is_url(options->snapshot)))
        return error_set(err, EINVAL,
                         "a key file and trust are for a snapshot at a URL, so name one");
    TRY(overrides_read(&overrides, options->labels, options->egress, err));

    AUTO_LAUNCHED *sandbox = options->snapshot ? from_snapshot(options, &overrides, err)
                                               : from_template(&template, options, &overrides, err);
    if (!sandbox)
        return -1;
    TRY(cold ? 0 : agent_wake(sandbox, options->snapshot ? WAKE_COPY : WAKE_FRESH, err));
    TRY(run_start(sandbox, &template, options, err));
    TRY(launch_release(sandbox, &(struct launch){NULL, options->flags, options->ttl_ms}, err));
    sandbox->timings.started = started;
    *created = sandbox_take(&sandbox);
    return 0;
}

dayfly_sandbox *dayfly_create(const struct dayfly_create_options *options)
{
    struct error *err = last_error();
    struct dayfly_create_options known;
    dayfly_sandbox *sandbox = NULL;

    if (api_read_options(&known, sizeof known, options, err) < 0 ||
        create(&known, &sandbox, err) < 0)
        error_record_context(err, "cannot create a sandbox");
    return sandbox;
}

#include "sandbox/changes/held.h"

#include <string.h>

#include "sandbox/changes/survey.h"
#include "sandbox/overrides.h"
#include "sandbox/snapshots.h"

/* The guest is not woken, since that would change its clock, its name and its /etc/hosts. */
static int hold(dayfly_sandbox *copy)
{
    REQUEST(request, copy, SURVEY_FEATURE);

    return guest_request_finish(&request, guest_request_send(&request, FRAME_HOLD, NULL, 0));
}

dayfly_sandbox *held_start(dayfly_snapshot *snapshot, struct error *err)
{
    struct dayfly_egress none = {sizeof none, DAYFLY_EGRESS_NONE};
    AUTO(overrides_free) struct overrides overrides = {0};
    AUTO(snapshot_close) struct snapshot settings = SNAPSHOT_INIT;

    if (overrides_read(&overrides, NULL, &none, err) < 0 ||
        overrides_apply(&overrides, &settings, err) < 0 ||
        snapshot_reopen(&snapshot->files, err) < 0)
        return NULL;

    struct snapshot from = snapshot->files;
    from.policy = settings.policy;
    from.spec.labels = settings.spec.labels;
    from.spec.lineage = (struct lineage){0};
    from.stored = false;
    memcpy(from.resolv_conf, settings.resolv_conf, sizeof from.resolv_conf);

    AUTO_LAUNCHED *copy = launch_run(&(struct launch){&from, .start.for_bake = true}, err);
    return copy && hold(copy) == 0 ? sandbox_take(&copy) : NULL;
}

dayfly_sandbox *held_start_since(dayfly_snapshot *since, dayfly_sandbox *sandbox, struct error *err)
{
    dayfly_snapshot *origin = since ? NULL : dayfly_snapshot_origin(sandbox);
    dayfly_sandbox *copy = since || origin ? held_start(since ?: origin, err) : NULL;

    dayfly_snapshot_close(origin);
    return copy;
}

#include "service/broker/upkeep.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "sandbox/egress.h"
#include "sandbox/sandbox.h"
#include "service/nomad/cluster.h"

/* Between two looks for idle sandboxes. */
#define SHORTEST_PAUSE_MS 100
#define LONGEST_PAUSE_MS 60000
/* Between two looks for sandboxes that have ended. */
#define AUDIT_PAUSE_MS 1000

/* The proxy's password is not shown, so the proxy is named only if it must change. */
static int tighten(void *sandbox, const struct dayfly_egress_info *info)
{
    AUTO_JSON *policy =
        json_pack("{ss so so ss sI sI}", "mode", info->mode, "allow",
                  json_from_strings(info->allow), "deny", json_from_strings(info->deny), "proxy",
                  info->proxy, "rate", (json_int_t)info->rate, "quota", (json_int_t)info->quota);
    AUTO_JSON *clamped = json_deep_copy(policy);

    ceiling_clamp(&settings.ceiling, clamped);
    if (json_equal(policy, clamped))
        return 0;
    if (json_equal(json_object_get(policy, "proxy"), json_object_get(clamped, "proxy")))
        json_object_del(clamped, "proxy");
    return egress_send_change(sandbox, clamped, last_error());
}

static int enforce(void *context, const struct dayfly_info *info)
{
    (void)context;
    if (strcmp(info->state, "unresponsive") == 0)
        log_warning("sandbox %.*s does not answer, so the egress ceiling is not applied to it",
                    LOGGED_ID_LENGTH, info->id);
    if (!owner_of_sandbox(info).id[0] || info->keeper_pid == 0)
        return 0;

    AUTO_SANDBOX *sandbox = dayfly_open(info->id);
    if (sandbox && dayfly_egress_inspect(sandbox, tighten, sandbox) < 0 &&
        dayfly_error_code() != ESRCH) {
        log_warning("cannot lower the egress of sandbox %.*s, so it is cut off", LOGGED_ID_LENGTH,
                    info->id);
        return dayfly_egress_set(
            sandbox, &(struct dayfly_egress){sizeof(struct dayfly_egress), DAYFLY_EGRESS_NONE});
    }
    return 0;
}

int upkeep_enforce_ceiling(struct error *err)
{
    if (dayfly_list(enforce, NULL) == 0)
        return 0;
    *err = *last_error();
    return error_wrap(err, "cannot hold the sandboxes to the egress ceiling");
}

static bool may_hibernate(const struct dayfly_info *info)
{
    return owner_of_sandbox(info).id[0] && info->ttl_left_ms == DAYFLY_TTL_NONE &&
           strcmp(info->state, "running") == 0;
}

static int hibernate_if_idle(void *context, const struct dayfly_info *info)
{
    int64_t listed = *(int64_t *)context;
    struct record record = {"hibernate_idle", "", "", info->id, .start = clock_now()};

    if (!may_hibernate(info))
        return 0;
    usage_note_info(NULL, info);

    /* Any call since the listing began may have outdated `info`, and so counts as use. */
    if (!usage_seize_idle(info->id, listed - (int64_t)settings.idle_ms * NS_PER_MS))
        return 0;

    AUTO_SANDBOX *sandbox = dayfly_open(info->id);
    if (sandbox && dayfly_hibernate(sandbox) == 0) {
        usage_note(info->id, (struct owner){0}, false);
    } else {
        log_failure(last_error());
        record.fault = FAULT_INTERNAL;
    }
    usage_release();
    records_count(&record);
    records_audit(&record);
    return 0;
}

void upkeep_hibernate_idle(void)
{
    uint64_t pause_ms = MIN(SHORTEST_PAUSE_MS + settings.idle_ms / 4, LONGEST_PAUSE_MS);
    struct timespec pause = clock_timespec((int64_t)MIN(pause_ms, AUDIT_PAUSE_MS) * NS_PER_MS);

    for (int64_t due = deadline_in_ms(pause_ms);;) {
        nanosleep(&pause, NULL);
        ended_audit();
        if (clock_now() < due)
            continue;
        due = deadline_in_ms(pause_ms);
        if (settings.nomad_url && !cluster_is_in_touch())
            continue; /* none could be woken */

        int64_t listed = clock_now();
        if (dayfly_list(hibernate_if_idle, &listed) < 0)
            log_failure(last_error());
    }
}

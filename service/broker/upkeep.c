/* The broker's background work on sandboxes. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "service/broker/broker.h"
#include "service/broker/metrics.h"
#include "service/broker/placement.h"
#include "service/broker/staging.h"

/* These bound the pause between two checks for idle sandboxes. */
#define SHORTEST_PAUSE_MS 100
#define LONGEST_PAUSE_MS 60000
/* The pause between two checks for sandboxes that have ended. */
#define AUDIT_PAUSE_MS 1000
/* The pause between two sweeps of the templates, which drop unused sizes and build caches. */
#define SWEEP_PAUSE_MS 3600000
/* A started process keeps its sandbox awake if it uses more than this much of one processor. */
#define BUSY_PERCENT 1
/* A guest that takes longer to say so is hibernated, or it could delay this work again and again.
 */
#define BUSY_ANSWER_MS 5000

static int enforce(void *context, const struct dayfly_info *info)
{
    (void)context;
    if (strcmp(info->state, "unresponsive") == 0)
        log_warning("sandbox %.*s does not answer, so the egress ceiling is not applied to it",
                    LOGGED_ID_LENGTH, info->id);
    if (!owner_of_sandbox(info).id[0] || info->keeper_pid == 0)
        return 0;

    AUTO_HANDLE *sandbox = dayfly_open(info->id);
    if (sandbox && dayfly_ceiling_apply(settings.ceiling, sandbox) < 0 &&
        dayfly_error_code() != ESRCH) {
        log_warning("cannot lower the egress of sandbox %.*s, so it is cut off", LOGGED_ID_LENGTH,
                    info->id);
        return dayfly_egress_set(
            sandbox, &(struct dayfly_egress){sizeof(struct dayfly_egress), DAYFLY_EGRESS_NONE});
    }
    return 0;
}

int upkeep_enforce_ceiling(void)
{
    if (dayfly_list(enforce, NULL) < 0)
        return error_wrap(last_error(), "cannot hold the sandboxes to the egress ceiling");
    return 0;
}

static bool may_hibernate(const struct dayfly_info *info)
{
    return owner_of_sandbox(info).id[0] && info->ttl_left_ms == DAYFLY_TTL_NONE &&
           strcmp(info->state, "running") == 0;
}

static int add_cpu(void *total_ms, const struct dayfly_process *process)
{
    *(uint64_t *)total_ms += process->running ? process->cpu_used_ms : 0;
    return 0;
}

/* Returns true if the started processes have been using the CPU since the last look, which was at
 * least the idle time ago. A guest that cannot tell is not busy. */
static bool is_busy(dayfly_sandbox *sandbox)
{
    int64_t deadline = deadline_in_ms(BUSY_ANSWER_MS);
    uint64_t now_ms = 0;

    if (dayfly_process_list(sandbox, add_cpu, &now_ms) < 0 || now_ms == 0 || clock_now() > deadline)
        return false;

    /* The total falls when a process ends, and that hides what the others have used. */
    uint64_t before_ms = usage_swap_process_cpu(dayfly_id(sandbox), now_ms);
    return now_ms < before_ms || now_ms - before_ms > settings.idle_ms * BUSY_PERCENT / 100;
}

static int hibernate_if_idle(void *context, const struct dayfly_info *info)
{
    int64_t listed = *(int64_t *)context;
    struct audit_entry entry = {"hibernate_idle", "", "", info->id, .start = clock_now()};

    if (!may_hibernate(info))
        return 0;
    usage_note_info(NULL, info);

    /* Any call since the listing began may have outdated `info`, and so counts as use. */
    if (!usage_seize_idle(info->id, listed - (int64_t)settings.idle_ms * NS_PER_MS))
        return 0;

    AUTO_HANDLE *sandbox = dayfly_open(info->id);
    if (sandbox && is_busy(sandbox)) {
        usage_release(); /* which restarts its idle time */
        return 0;
    }
    if (sandbox && dayfly_hibernate(sandbox) == 0) {
        usage_note(info->id, false);
    } else {
        log_failure(last_error());
        entry.fault = FAULT_INTERNAL;
    }
    usage_release();
    metrics_count(&entry);
    audit_write(&entry);
    return 0;
}

static int ignore_template(void *context, const struct dayfly_template_info *info)
{
    (void)context, (void)info;
    return 0;
}

void upkeep_run(void)
{
    uint64_t pause_ms = MIN(SHORTEST_PAUSE_MS + settings.idle_ms / 4, LONGEST_PAUSE_MS);

    for (int64_t due = deadline_in_ms(pause_ms), sweep_due = deadline_in_ms(SWEEP_PAUSE_MS);;) {
        clock_sleep_ms((int64_t)MIN(pause_ms, AUDIT_PAUSE_MS));
        audit_ended_sandboxes();
        if (clock_now() >= sweep_due) {
            sweep_due = deadline_in_ms(SWEEP_PAUSE_MS);
            dayfly_template_list(ignore_template, NULL);
            staging_sweep();
        }
        if (clock_now() < due)
            continue;
        due = deadline_in_ms(pause_ms);
        if (!settings.placement->can_wake())
            continue;

        int64_t listed = clock_now();
        if (dayfly_list(hibernate_if_idle, &listed) < 0)
            log_failure(last_error());
    }
}

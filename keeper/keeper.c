#include "keeper/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "keeper/control.h"

#define RETIREMENT_RETRY_MS 10
/* A sandbox that hibernates at the end of its TTL wakes with at least this much. */
#define RENEWED_TTL_MIN_MS 300000

void keeper_end(struct keeper *keeper, bool orderly, const char *format, ...)
{
    va_list args;

    if (keeper->ending)
        return;
    va_start(args, format);
    vsnprintf(keeper->cause, sizeof keeper->cause, format, args);
    va_end(args);
    text_make_printable(keeper->cause, strlen(keeper->cause));
    keeper->ending = true;
    keeper->orderly = orderly;
}

static void try_to_retire(struct alarm *alarm)
{
    struct keeper *keeper = CONTAINER_OF(alarm, struct keeper, retirement);
    struct error err;

    if (!keeper->persistent || keeper->waking || keeper->ending) {
        keeper_end(keeper, true, "%s", keeper->retiring_for);
        return;
    }

    AUTO_CLOSE int store = home_open(HOME_HIBERNATED, &err);
    if (store >= 0 && capture_hibernate(keeper, -1, store, NEXT_WAKE_WARM, &err) == 0)
        return;
    if (err.code == EINPROGRESS)
        loop_set_alarm(&keeper->loop, alarm, deadline_in_ms(RETIREMENT_RETRY_MS));
    else
        capture_fail_retirement(keeper, &err);
}

void keeper_retire(struct keeper *keeper, bool orderly, const char *cause)
{
    if (keeper->retiring_for)
        return;
    if (!keeper->persistent) {
        keeper_end(keeper, orderly, "%s", cause);
        return;
    }
    keeper->retiring_for = cause;
    keeper->retirement.ring = try_to_retire;
    try_to_retire(&keeper->retirement);
}

/* If the hibernation fails, the sandbox runs on with the renewed TTL, so that nothing is lost. */
void keeper_expire(struct keeper *keeper)
{
    enum on_ttl on_ttl = keeper->frozen.spec.lifecycle.on_ttl;
    struct error err;

    if (on_ttl == ON_TTL_END || control_is_attached(keeper)) {
        keeper_end(keeper, true, "its time to live ran out");
        return;
    }
    keeper_set_ttl(keeper, MAX(keeper->start.ttl_ms, RENEWED_TTL_MIN_MS));

    AUTO_CLOSE int store = home_open(HOME_HIBERNATED, &err);
    if (store >= 0 &&
        capture_hibernate(keeper, -1, store,
                          on_ttl == ON_TTL_STOP ? NEXT_WAKE_COLD : NEXT_WAKE_WARM, &err) < 0 &&
        err.code == EINPROGRESS)
        keeper_set_ttl(keeper, RETIREMENT_RETRY_MS);
}

bool keeper_has_record(const struct keeper *keeper)
{
    return !keeper->start.for_bake && (!keeper->waking || keeper->persistent) &&
           keeper->created != 0;
}

int keeper_set_mark(struct keeper *keeper, const char *name, bool marked, struct error *err)
{
    if (!marked) {
        unlinkat(keeper->folder, name, 0);
        return 0;
    }

    AUTO_CLOSE int mark = openat(keeper->folder, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return mark < 0 ? error_errno(err, "cannot mark the sandbox as %s", name) : 0;
}

void keeper_set_ttl(struct keeper *keeper, uint64_t ttl_ms)
{
    keeper->expiry = ttl_ms ? deadline_in_ms(ttl_ms) : NEVER;
    keeper->expires_ms = keeper->expiry == NEVER ? 0 : clock_date_ms() + ttl_ms;
}

uint64_t keeper_ttl_left(const struct keeper *keeper)
{
    return keeper->expiry == NEVER ? 0
                                   : (uint64_t)MAX((keeper->expiry - clock_now()) / NS_PER_MS, 1);
}

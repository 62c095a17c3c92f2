#include "service/broker/overrun.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "service/broker/metrics.h"
#include "service/broker/quota.h"
#include "service/broker/storage.h"

/* The allowance is enough for the journal and the logs of a guest that writes nothing else. */
#define ALLOWANCE_BYTES (16 * MIB)

/* These bound the pause between two measurements. On a crowded host, the pause grows so that
 * measuring takes no more than a tenth of the time. */
#define SHORTEST_PAUSE_MS 2000
#define LONGEST_PAUSE_MS 30000
#define PAUSE_PER_WORK 10

static int note_running(void *is_running, const struct dayfly_info *info)
{
    *(bool *)is_running = info->keeper_pid != 0 && strcmp(info->state, "paused") != 0;
    return 0;
}

/* Pauses a sandbox that has overrun. It is marked as held first, so that no call finds it paused
 * without knowing why. */
static void hold(const char *id, const char *key, struct growth growth)
{
    struct audit_entry entry = {"pause_over_quota", "", key, id, .start = clock_now()};
    AUTO_HANDLE *sandbox = dayfly_open(id);
    bool is_running = false;

    if (!sandbox || dayfly_inspect(sandbox, note_running, &is_running) < 0 || !is_running)
        return;
    growth.is_held = true;
    usage_set_growth(id, growth);
    if (dayfly_pause_at_once(sandbox) < 0) {
        log_failure(last_error());
        entry.fault = FAULT_INTERNAL;
    }
    metrics_count(&entry);
    audit_write(&entry);
}

/* Resumes a held sandbox and resets its baseline. Call it once its key is within the quota. */
static void release_hold(const char *id, struct growth growth)
{
    if (growth.is_held) {
        AUTO_HANDLE *sandbox = dayfly_open(id);

        if (sandbox && dayfly_settle(sandbox) == DAYFLY_HANDLE_LIVE && dayfly_resume(sandbox) < 0)
            log_failure(last_error());
    }
    usage_set_growth(id, (struct growth){true, .bytes = growth.bytes, .baseline = growth.bytes});
}

/* Pauses the sandbox if it has grown past its allowance. A sandbox that the command line has forked
 * may not be in the usage table yet, so it is added first. */
static void limit_growth(const char *id, const char *key, struct growth growth)
{
    if (!growth.is_known) {
        AUTO_HANDLE *sandbox = dayfly_open(id);

        if (sandbox)
            dayfly_inspect(sandbox, usage_note_info, NULL);
        growth = (struct growth){true, .bytes = growth.bytes, .baseline = growth.bytes};
    }

    bool is_past = growth.bytes > growth.baseline + ALLOWANCE_BYTES;
    growth.baseline = MIN(growth.baseline, growth.bytes);
    growth.overran |= is_past;
    usage_set_growth(id, growth);
    if (is_past)
        hold(id, key, growth);
}

/* Returns true if any of the disks is new, has changed size or has overrun. Otherwise the key's
 * total changes nothing on this host, and the other nodes need not be asked for it. */
static bool any_has_grown(json_t *disks)
{
    const char *id;
    json_t *bytes;

    json_object_foreach (disks, id, bytes) {
        struct growth growth = usage_growth(id);

        if (!growth.is_known || growth.overran ||
            (uint64_t)json_integer_value(bytes) != growth.bytes)
            return true;
    }
    return false;
}

/* A revoked key has no quota any more, so its sandboxes are held to the default. */
static int watch_key(const char *key, json_t *disks)
{
    struct call call = {.link = LINK_INIT, .peer = "", .tunnel = -1};
    uint64_t used;
    const char *id;
    json_t *bytes;

    if (!any_has_grown(disks))
        return 0;

    bool is_revoked = keys_find(key, &call.key, last_error()) < 0;
    if (is_revoked) {
        call.key = (struct key){KEY_DEFAULTS};
        text_copy(call.key.id, sizeof call.key.id, key);
    }
    used = storage_used(owner_of_key(&call.key));

    /* If the other nodes cannot be asked, this host's bytes alone may still exceed the quota. */
    if (!is_revoked && quota_count_storage(&call, false, &used) < 0 &&
        used <= call.key.storage_bytes_max)
        return -1;
    json_object_foreach (disks, id, bytes) {
        struct growth growth = usage_growth(id);

        growth.bytes = (uint64_t)json_integer_value(bytes);
        if (used > call.key.storage_bytes_max)
            limit_growth(id, key, growth);
        else
            release_hold(id, growth);
    }
    return 0;
}

static int watch_once(void)
{
    AUTO_JSON *disks = json_object();
    const char *key;
    json_t *of_key;
    int result = 0;

    TRY(storage_measure(disks));
    json_object_foreach (disks, key, of_key)
        result |= watch_key(key, of_key);
    return result;
}

void overrun_watch(void)
{
    for (bool failing = false;;) {
        int64_t start = clock_now();
        bool failed = watch_once() < 0;
        int64_t pause_ms = PAUSE_PER_WORK * (clock_now() - start) / NS_PER_MS;

        if (failed && !failing)
            log_warning("cannot hold the keys to their storage quotas: %s", dayfly_error_message());
        failing = failed;
        clock_sleep_ms(MIN(MAX(pause_ms, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS));
    }
}

int overrun_admit(struct call *call, enum overrun_need need)
{
    struct growth growth = usage_growth(call->id.text);
    struct error *err = last_error();
    uint64_t used;

    if (need == OVERRUN_START
            ? !growth.overran
            : !growth.is_held || dayfly_settle(call->sandbox) != DAYFLY_HANDLE_LIVE)
        return 0;
    TRY(quota_count_storage(call, true, &used));
    if (used <= call->key.storage_bytes_max) {
        release_hold(call->id.text, growth);
        return 0;
    }

    bool is_largest = growth.bytes >= usage_largest_overrun(owner_of_key(&call->key));
    if (need == OVERRUN_START && is_largest) {
        growth.baseline = growth.bytes;
        growth.is_held = false;
        usage_set_growth(call->id.text, growth);
        return 0;
    }
    quota_refuse_storage(&call->key, used, 0);
    error_record_context(err, "the sandbox may not run, because it wrote past the storage quota");
    return error_hint(err,
                      "kill a sandbox or remove a snapshot; or resume %s, and delete files there",
                      is_largest ? "this one" : "the largest one that is paused");
}

void overrun_leave_paused(const char *id)
{
    struct growth growth = usage_growth(id);

    growth.is_held = false;
    usage_set_growth(id, growth);
}

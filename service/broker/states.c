#include "service/broker/states.h"

#include <errno.h>
#include <string.h>

#include "service/broker/placement.h"
#include "service/broker/quota.h"

#define IN_NAME(member) offsetof(struct state_name, member)

const struct field state_name_fields[] = {
    {"sandbox", FIELD_STRING, IN_NAME(sandbox), .max = KIB},
    {"snapshot", FIELD_STRING, IN_NAME(snapshot), .max = KIB},
    {"checkpoint", FIELD_STRING, IN_NAME(checkpoint), .max = KIB},
    {"is_origin", FIELD_BOOL, IN_NAME(is_origin)},
    {0},
};

static dayfly_snapshot *open_named(struct call *call, const char *name, bool *is_absent)
{
    struct stored_name stored;

    if (snapshot_stored_name(&call->key, name, &stored) < 0)
        return NULL;

    dayfly_snapshot *snapshot = dayfly_snapshot_open(stored.text, NULL);
    *is_absent = !snapshot && last_error()->code == ENOENT;
    if (!snapshot)
        snapshot_explain(name);
    return snapshot;
}

/* The layer that a capture writes counts against the key, as a snapshot's does. */
static dayfly_snapshot *capture(struct call *call)
{
    struct amounts price;

    if (call_wake_for_use(call) < 0 || quota_price_copy(call, 0, &price) < 0 ||
        quota_claim(call, price) < 0)
        return NULL;

    dayfly_snapshot *snapshot = dayfly_snapshot_capture(call->sandbox);
    if (snapshot)
        quota_charge(call, price);
    return snapshot;
}

static dayfly_snapshot *open_of_sandbox(struct call *other, struct state_name name)
{
    if (name.checkpoint)
        return dayfly_checkpoint_open(other->sandbox, name.checkpoint);
    return name.is_origin ? dayfly_snapshot_origin(other->sandbox) : capture(other);
}

dayfly_snapshot *state_open_here(struct call *call, struct state_name name, bool *is_absent)
{
    if (name.snapshot)
        return open_named(call, name.snapshot, is_absent);

    struct call other = *call;
    *is_absent =
        !name.sandbox || strcmp(call_identify(NULL, name.sandbox, &other.id).id, call->key.id) != 0;
    if (*is_absent) {
        error_record(last_error(), FAULT_NOT_FOUND, "there is no such sandbox to take it from");
        return NULL;
    }
    if (strcmp(other.id.text, call->id.text) == 0)
        return open_of_sandbox(call, name);
    if (!(other.sandbox = dayfly_open(other.id.text)))
        return NULL;

    dayfly_snapshot *snapshot = open_of_sandbox(&other, name);
    dayfly_close(other.sandbox);
    return snapshot;
}

dayfly_snapshot *state_open(struct call *call, struct state_name name)
{
    bool is_absent = false;
    dayfly_snapshot *snapshot = state_open_here(call, name, &is_absent);

    return is_absent ? settings.placement->borrow(call, &name) : snapshot;
}

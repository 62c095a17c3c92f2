/* The placement for a single host, outside any cluster. */
#include "service/broker/broker.h"
#include "service/broker/placement.h"
#include "service/broker/quota.h"

static call_handler *route_nowhere(struct call *call)
{
    (void)call;
    (void)fault_no_sandbox(last_error());
    return NULL;
}

static bool always(void)
{
    return true;
}

static int ask_nobody(struct call *call, enum operation_id operation, json_t *body,
                      node_answer_fn *take, void *context)
{
    (void)call, (void)operation, (void)take, (void)context;
    json_decref(body);
    return 0;
}

static dayfly_snapshot *borrow_nothing(struct call *call, const struct state_name *name)
{
    (void)call, (void)name;
    return NULL;
}

static int list_nothing(struct call *call)
{
    (void)call;
    return 0;
}

static int fetch_nothing(const char *name, dayfly_progress_fn *progress, void *context)
{
    (void)name, (void)progress, (void)context;
    return 0;
}

static int can_fetch_nothing(const char *name, bool must_be_sure)
{
    (void)name, (void)must_be_sure;
    return 0;
}

static int share_with_nobody(struct call *call, const char *name)
{
    (void)call, (void)name;
    return 0;
}

const struct placement local_placement = {
    .start = credentials_make_first_key,
    .route = route_nowhere,
    .wake = call_wake_here,
    .can_wake = always,
    .claim = quota_claim_alone,
    .ask_nodes = ask_nobody,
    .borrow = borrow_nothing,
    .list_others = list_nothing,
    .fetch_template = fetch_nothing,
    .can_fetch_template = can_fetch_nothing,
    .share_template = share_with_nobody,
};

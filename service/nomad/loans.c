/* Brings a sandbox's state or a snapshot from one node to another, through the store. The lender
 * keeps it there until the borrower hangs up. */
#include <poll.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "service/broker/states.h"
#include "service/nomad/cluster.h"
#include "service/nomad/peers.h"
#include "store/location.h"

int cluster_lend(struct call *call)
{
    struct error *err = last_error();
    char url[LOCATION_URL_MAX + 1];
    struct state_name name = {0};
    struct sandbox_id place;

    TRY(json_read_known(call->body, state_name_fields, &name, err));
    if (!cluster.store_url)
        return error_set(err, FAULT_UNSUPPORTED,
                         "it is on another node, and the cluster has no store");
    TRY(sandbox_id_make(&place, err));
    text_format(url, sizeof url, "%s/%s", cluster.store_url, berth_name(place.text).text);

    AUTO_SNAPSHOT *state = state_open_here(call, name, &(bool){false});
    if (!state || dayfly_snapshot_lend(state, place.text, url, &cluster.loans) < 0)
        return -1;
    usage_release();
    TRY(link_send_json(&call->link, LINK_END, json_pack("{ss}", "url", url), err));
    io_wait(call->link.fd, POLLRDHUP, NEVER);
    return 0;
}

static int keep_holder(void *found, const struct node *node, json_t *result)
{
    if (json_get_bool(result, "here") || json_array_size(result) > 0)
        *(struct node *)found = *node;
    return 0;
}

/* If no node has it, the error stays the one that this node had. */
static int find_holder(struct call *call, const struct state_name *name, struct node *found)
{
    struct error absence = *last_error();

    TRY(name->snapshot ? peers_ask(call, OP_OWN_SNAPSHOTS,
                                   json_pack("{ss}", "name", name->snapshot), keep_holder, found)
                       : peers_ask(call, OP_LOCATE, json_pack("{ss}", "shown", name->sandbox),
                                   keep_holder, found));
    *last_error() = absence;
    return found->up ? 0 : -1;
}

dayfly_snapshot *cluster_borrow(struct call *call, const struct state_name *name)
{
    AUTO(peer_close) struct peer lender = PEER_INIT;
    AUTO_JSON *body = json_write_fields(state_name_fields, name);
    AUTO_JSON *loan = NULL;
    struct node holder = {0};

    if (find_holder(call, name, &holder) < 0 ||
        peer_open(&lender, &holder, call, OP_LEND, "", NULL) < 0 || peer_await_entry(&lender) < 0 ||
        peer_send_body(&lender, body, NULL) < 0 || peer_relay(&lender, call, &loan) < 0)
        return NULL;

    const char *url = json_get_string(loan, "url");
    if (url && location_is_url(url))
        return dayfly_snapshot_open(url, &cluster.loans);
    error_record(last_error(), FAULT_INTERNAL, "node %s has lent nothing", holder.name);
    return NULL;
}

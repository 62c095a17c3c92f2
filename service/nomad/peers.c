#include "service/nomad/peers.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "service/nomad/sidecar_process.h"

/* The first timeout is for a node to accept a call, which can include starting a berth. The second
 * is for all the nodes to answer peers_ask. */
#define ENTRY_TIMEOUT_MS 120000
#define QUESTION_TIMEOUT_MS 15000
/* A node whose answer is read after that second timeout still gets this long. */
#define LATE_TIMEOUT_MS 200

int peer_open(struct peer *peer, const struct node *node, const struct call *call,
              enum operation_id operation, const char *id, json_t *berths)
{
    AUTO_JSON *opening = json_pack(
        "{ss ss ss ss so* so*}", "op", operations[operation].name, "key", "", "id", id, "peer",
        call->peer, "caller", call->key.id[0] ? key_document(&call->key) : NULL, "berths", berths);
    struct error *err = last_error();

    peer->node = *node;
    peer->has_berths = json_object_get(opening, "berths") != NULL;
    link_close(&peer->link);
    if (!node->up)
        return 0;
    TRY(sidecar_ask(&peer->link, json_pack("{ss ss}", "op", "peer", "address", node->address),
                    ENTRY_TIMEOUT_MS, err));
    /* A failure shows in the answer. */
    link_send_json(&peer->link, LINK_CALL, json_incref(opening), err);
    return 0;
}

void peer_close(struct peer *peer)
{
    link_close(&peer->link);
}

static int receive(struct peer *peer)
{
    struct error *err = last_error();

    if (!peer->node.up)
        return error_set(err, FAULT_UNREACHABLE, "node %s is down", peer->node.name);
    if (link_receive(&peer->link, LINK_JSON_MAX, err) < 0)
        return error_set(err, FAULT_UNREACHABLE, "node %s has stopped answering", peer->node.name);
    return peer->link.kind == LINK_FAULT ? link_fault(&peer->link, err) : 0;
}

int peer_await_entry(struct peer *peer)
{
    if (receive(peer) == 0)
        return peer->link.kind == LINK_ACCEPT ? 0 : link_fault(&peer->link, last_error());
    if (peer->link.kind == LINK_FAULT && last_error()->code == FAULT_UNREACHABLE)
        error_record_context(last_error(), "cannot reach node %s", peer->node.name);
    return -1;
}

/* ECANCELED is ignored. A node that stops reading has sent its reason, which peer_relay then
 * reads. */
int peer_send_body(struct peer *peer, json_t *body, const char *source)
{
    struct error ignored;

    link_set_timeout(&peer->link, 0);
    if (peer->has_berths)
        link_send_json(&peer->link, LINK_ITEM, json_pack("{ss*}", "source", source), &ignored);
    if (link_send_json(&peer->link, LINK_BODY, json_incref(body), last_error()) < 0 &&
        last_error()->code != ECANCELED)
        return -1;
    return 0;
}

int peer_relay(struct peer *peer, struct call *call, json_t **result)
{
    struct link *link = &peer->link;
    struct error *err = last_error();

    for (;;) {
        TRY(receive(peer));
        if (link->kind == LINK_END)
            return link->size && !(*result = json_parse_value(link->data, link->size, err)) ? -1
                                                                                            : 0;
        if (link->kind == LINK_SOCKET) {
            fcntl(link->fd, F_SETFL, O_NONBLOCK);
            return link_send_socket(&call->link, link->fd, err);
        }
        if (peer->has_berths)
            usage_release(); /* its output has begun, so the sandbox counts over there */
        if (link->kind == LINK_ITEM && call->gathered)
            TRY(call_send_item(call, json_parse(link->data, link->size, err)));
        else
            TRY(link_send(&call->link, link->kind, link->data, link->size, err));
    }
}

static int pass_upload(struct peer *peer, struct link *from)
{
    struct error ignored;

    do
        TRY(link_receive(from, LINK_DATA_MAX, last_error()));
    while (link_send(&peer->link, from->kind, from->data, from->size, &ignored) == 0 &&
           from->kind == LINK_DATA);
    return 0;
}

/* When this process exits, the link closes, which ends any command on the other node. */
int peer_forward(struct peer *peer, struct call *call, const char *source)
{
    TRY(peer_send_body(peer, call->body, source));
    if (call->operation->input == INPUT_FILE)
        TRY(pass_upload(peer, &call->link));
    if (call->operation->ends_with_caller)
        TRY(call_end_with_caller(call));
    return peer_relay(peer, call, &call->result);
}

struct survey {
    struct peer *peers;
    size_t count;
};

static void survey_close(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++)
        peer_close(&survey->peers[i]);
    free(survey->peers);
}

static json_t *await_result(struct peer *peer, struct call *call, int64_t deadline)
{
    json_t *result = NULL;

    if (!call->has_no_timeout)
        link_set_timeout(&peer->link,
                         (uint64_t)MAX(deadline_to_timeout(deadline), LATE_TIMEOUT_MS));
    if (peer_await_entry(peer) < 0 || peer_relay(peer, call, &result) < 0)
        return NULL;
    return result ?: json_null();
}

/* Each body is small, so it is sent before the call is accepted. The nodes then work
 * concurrently. */
int peers_ask(struct call *call, enum operation_id operation, json_t *body, node_answer_fn *take,
              void *context)
{
    AUTO(survey_close) struct survey survey = {0};
    AUTO(nodes_free) struct nodes nodes = {0};
    AUTO_JSON *owned = body;

    TRY(nodes_list(&nodes));
    if (!(survey.peers = calloc(nodes.count + 1, sizeof *survey.peers)))
        return error_errno(last_error(), "cannot ask the other nodes");
    for (const struct node *node = nodes.each; node < nodes.each + nodes.count; node++) {
        if (node_is_self(node))
            continue;

        struct peer *peer = &survey.peers[survey.count++];
        *peer = (struct peer)PEER_INIT;
        TRY(peer_open(peer, node, call, operation, "", NULL));
        TRY(peer_send_body(peer, owned, NULL));
    }

    int64_t deadline = deadline_in_ms(QUESTION_TIMEOUT_MS);
    for (struct peer *peer = survey.peers; peer < survey.peers + survey.count; peer++) {
        AUTO_JSON *result = await_result(peer, call, deadline);

        if (!result && last_error()->code == ECANCELED)
            return -1;
        TRY(take ? take(context, &peer->node, result) : 0);
    }
    return 0;
}

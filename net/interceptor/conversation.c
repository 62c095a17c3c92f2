#include "net/interceptor/conversation.h"

#include <string.h>

#include "net/gateway/event.h"

#define BAD_GATEWAY "502 Bad Gateway"

static void log_fault(const struct conversation *conversation, const char *denial)
{
    const struct bound_host *host = &conversation->bound;

    gateway_log(&(struct event){"request", denial, host->is_plain ? "http" : "https", host->name,
                                .port = host->port});
}

static void answer(struct conversation *conversation, struct refusal refusal)
{
    buffer_print(&conversation->guest.to_receive,
                 "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                 "Connection: close\r\n\r\ndayfly: %s\n",
                 refusal.status, strlen("dayfly: \n") + strlen(refusal.reason), refusal.reason);
    conversation->stage = CLOSING;
}

/* Once a response has begun, only a reset can tell the guest of a fault. */
static void give_up(struct conversation *conversation, struct refusal refusal)
{
    log_fault(conversation, refusal.reason);
    if (conversation->response.part == RESPONSE_HEAD)
        answer(conversation, refusal);
    else
        conversation->stage = BREAKING;
}

static void await_request(struct conversation *conversation, const struct secrets *secrets)
{
    struct party *guest = &conversation->guest, *host = &conversation->host;
    struct head head;

    if (conversation->host_is_verified && (host->has_ended || host->sent.size > 0)) {
        conversation->stage = CLOSING;
        return;
    }
    if (!conversation->host_is_verified && !conversation->host_failure[0])
        return;

    enum hello hello =
        guest->sent.size ? head_read(guest->sent.data, guest->sent.size, &head) : HELLO_INCOMPLETE;
    if (hello == HELLO_INCOMPLETE) {
        conversation->stage = guest->has_ended ? CLOSING : AWAITING_REQUEST;
    } else if (hello == HELLO_BAD || head.size == 0) {
        give_up(conversation, (struct refusal){"400 Bad Request", "its HTTP request is malformed"});
    } else if (conversation->host_failure[0]) {
        give_up(conversation, (struct refusal){BAD_GATEWAY, conversation->host_failure});
    } else {
        struct refusal refusal = request_rewrite(&conversation->request, &head,
                                                 &conversation->bound, secrets, &host->to_receive);

        requests_expect_body(&conversation->body, &head);
        buffer_drop(&guest->sent, head.size);
        conversation->stage = EXCHANGING;
        if (refusal.status)
            answer(conversation, refusal);
    }
}

static void forward(struct conversation *conversation, size_t size)
{
    buffer_add(&conversation->host.to_receive, conversation->guest.sent.data, size);
    buffer_drop(&conversation->guest.sent, size);
}

static void pass_request_body(struct conversation *conversation)
{
    struct party *guest = &conversation->guest;

    if (conversation->host.to_receive.size >= STEP_SIZE)
        return;
    forward(conversation, requests_pass_body(&conversation->body, guest->sent.data,
                                             guest->sent.size, guest->has_ended));
    if (conversation->body.denial)
        give_up(conversation, (struct refusal){"400 Bad Request", conversation->body.denial});
}

static void end_exchange(struct conversation *conversation)
{
    conversation->stage = conversation->response.closes ? CLOSING : AWAITING_REQUEST;
    response_free(&conversation->response);
    request_free(&conversation->request);
}

static void pass_response(struct conversation *conversation)
{
    struct response *response = &conversation->response;
    struct party *host = &conversation->host;
    struct response_input input = {&host->sent, host->has_ended, host->is_cut,
                                   conversation->body.part == PART_HEAD};

    /* A client repeats its request if an idle connection was closed under it. */
    if (response->part == RESPONSE_HEAD && host->has_ended && host->sent.size == 0) {
        conversation->stage = CLOSING;
        return;
    }

    const char *failure =
        response_pass(response, &conversation->request, input, &conversation->guest.to_receive);
    if (failure)
        give_up(conversation, (struct refusal){BAD_GATEWAY, failure});
    else if (response->part == RESPONSE_SWITCHED)
        conversation->stage = TUNNELLING;
    else if (response->part == RESPONSE_DONE)
        end_exchange(conversation);
}

static void pass_frames(struct conversation *conversation)
{
    struct party *host = &conversation->host;

    if (!frames_pass(&conversation->frames, &conversation->request.mask, &host->sent,
                     &conversation->guest.to_receive))
        give_up(conversation, (struct refusal){BAD_GATEWAY, "the host's frames are malformed"});
    else if (host->has_ended)
        conversation->stage = host->is_cut ? BREAKING : CLOSING;
}

static void step(struct conversation *conversation, const struct secrets *secrets)
{
    bool guest_has_room = conversation->guest.to_receive.size < STEP_SIZE;

    if (conversation->stage == AWAITING_REQUEST)
        await_request(conversation, secrets);
    if (conversation->stage == EXCHANGING)
        pass_request_body(conversation);
    if (conversation->stage == EXCHANGING && guest_has_room)
        pass_response(conversation);
    if (conversation->stage == TUNNELLING && conversation->host.to_receive.size < STEP_SIZE)
        forward(conversation, conversation->guest.sent.size);
    if (conversation->stage == TUNNELLING && guest_has_room)
        pass_frames(conversation);
}

/* All that a step can change when it gets somewhere. */
struct progress {
    size_t stage, part, from_guest, from_host, body, to_guest;
};

static struct progress measure(const struct conversation *conversation)
{
    return (struct progress){conversation->stage,
                             conversation->response.part,
                             conversation->guest.sent.size,
                             conversation->host.sent.size,
                             conversation->response.body.size,
                             conversation->guest.to_receive.size};
}

void conversation_advance(struct conversation *conversation, const struct secrets *secrets)
{
    struct progress before, after = measure(conversation);

    do {
        before = after;
        step(conversation, secrets);
        after = measure(conversation);
    } while (memcmp(&before, &after, sizeof after) != 0);
}

bool conversation_wants_guests_bytes(const struct conversation *conversation)
{
    return !conversation->guest.has_ended && conversation->guest.sent.size < HELLO_SIZE_MAX;
}

bool conversation_wants_hosts_bytes(const struct conversation *conversation)
{
    bool is_in_head = conversation->response.part == RESPONSE_HEAD;

    return !conversation->host.has_ended && conversation->stage < CLOSING &&
           conversation->host.sent.size < (is_in_head ? RESPONSE_HEAD_MAX : STEP_SIZE);
}

bool conversation_guest_is_done(const struct conversation *conversation)
{
    bool has_all_its_body =
        conversation->stage == EXCHANGING && conversation->body.part == PART_HEAD;

    return !has_all_its_body && conversation->guest.has_ended &&
           conversation->guest.sent.size == 0 && conversation->host.to_receive.size == 0;
}

static bool still_binds(const struct secrets *secrets, const char *name,
                        const struct bound_host *host)
{
    for (const struct secret *one = secrets->each; one < secrets->each + secrets->count; one++) {
        if (strcmp(one->name, name) == 0)
            return secret_binds(one, host->name, host->port, host->is_plain);
    }
    return false;
}

bool conversation_has_lost_a_secret(const struct conversation *conversation,
                                    const struct secrets *secrets)
{
    json_t *used = conversation->request.used;

    for (size_t i = 0; i < json_array_size(used); i++) {
        if (!still_binds(secrets, json_string_value(json_array_get(used, i)), &conversation->bound))
            return true;
    }
    return false;
}

void conversation_free(struct conversation *conversation)
{
    buffer_free(&conversation->guest.sent);
    buffer_free(&conversation->guest.to_receive);
    buffer_free(&conversation->host.sent);
    buffer_free(&conversation->host.to_receive);
    request_free(&conversation->request);
    response_free(&conversation->response);
}

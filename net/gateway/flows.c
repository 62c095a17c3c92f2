#include "net/gateway/flows.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/queue.h>

#include <linux/netfilter_ipv4.h>

#include "base/clock.h"
#include "base/relay.h"
#include "base/text.h"
#include "net/gateway/hello.h"
#include "net/gateway/names.h"
#include "net/gateway/requests.h"
#include "net/gateway/resolver.h"
#include "net/gateway/verdict.h"

#define SETUP_TIMEOUT_MS 30000
#define PEEK_TIMEOUT_MS 2000
#define TICK_MS 20
#define SLOW_TICK_MS 1000

enum {
    GUEST,
    REMOTE
};

enum stage {
    AWAITING_HELLO,
    RESOLVING,
    CONNECTING,
    HANDSHAKING, /* with the proxy */
    PEEKING,     /* at the hello, to see whether its host has a secret */
    RELAYING,
    CLOSED, /* but not freed until its pending lookup ends */
};

struct flow {
    struct relay relay;
    TAILQ_ENTRY(flow) link;
    enum stage stage;
    struct target target;
    bool screened;   /* the guest's first bytes have been checked, or need no check */
    bool stalled;    /* the rate or a lookup has stalled it, so the next tick resumes it */
    bool needs_name; /* its address is not allowed, so only a hello can save it from a denial */
    int64_t deadline;
    struct handshake handshake;
    struct requests requests;
    char latest_name[HOST_NAME_SIZE]; /* the host of the most recent allowed request */
    const char *denial;               /* why a request was denied, or NULL */
    /* While `checking` is set, the gateway holds back the guest's bytes and looks up
     * `checked_name`, a name that the guest claims, to see whether it is an alias of a denied
     * name. */
    char checked_name[HOST_NAME_SIZE];
    bool checking, first_name_checked;
    /* What the hello has named, if it was read on a port that a secret is bound to. */
    struct bound_host named;
    bool has_peeked, is_intercepted;
};

static struct gateway *gateway;
static struct watch listener;
static TAILQ_HEAD(, flow) flows = TAILQ_HEAD_INITIALIZER(flows);
static unsigned flow_count;
static int64_t next_tick = NEVER;

static void log_flow(const struct flow *flow, const char *kind, const char *denial,
                     const char *remark)
{
    const struct target *target = &flow->target;

    gateway_log(&(struct event){kind, denial, "tcp", target->name, target->address, target->port,
                                flow->relay.ends[GUEST].bytes_read,
                                flow->relay.ends[REMOTE].bytes_read, remark});
}

/* Logs the flow and closes it. If there is a `denial` or a `failure`, both ends are reset. */
static void finish(struct flow *flow, const char *denial, const char *failure)
{
    log_flow(flow, flow->stage == RELAYING ? "close" : "connect", denial, failure);
    relay_close(&flow->relay, denial || failure);
    TAILQ_REMOVE(&flows, flow, link);
    flow_count--;
    if (flow->stage == RESOLVING || flow->checking)
        flow->stage = CLOSED;
    else
        free(flow);
}

static void deny(struct flow *flow, const char *denial)
{
    finish(flow, denial, NULL);
}

static void fail(struct flow *flow, const char *failure)
{
    finish(flow, NULL, failure);
}

static void fail_to_connect(struct flow *flow, int code)
{
    char failure[128];

    text_format(
        failure, sizeof failure, "%s%s",
        gateway->policy.proxy.kind == PROXY_NONE ? "" : "cannot reach the proxy: ", strerror(code));
    fail(flow, failure);
}

static void await(struct flow *flow, enum stage stage, uint32_t guest_events,
                  uint32_t remote_events)
{
    flow->stage = stage;
    if (relay_await(&flow->relay, guest_events, remote_events) < 0)
        fail(flow, strerror(errno));
}

/* Turns off Nagle's algorithm, which both endpoints apply already, and turns on keep-alives to
 * detect a peer that has vanished. */
static void set_socket_options(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

static void dial(struct flow *flow, uint32_t address, uint16_t port)
{
    struct sockaddr_in remote = address_socket(address, port);
    int fd = flow->relay.ends[REMOTE].socket.fd =
        socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    set_socket_options(fd);
    if (fd < 0 ||
        (connect(fd, (struct sockaddr *)&remote, sizeof remote) < 0 && errno != EINPROGRESS))
        fail_to_connect(flow, errno);
    else
        await(flow, CONNECTING, 0, EPOLLOUT);
}

static void look_up(struct flow *flow, const char *name, found_fn *report)
{
    relay_await(&flow->relay, 0, 0);
    flow->stage = RESOLVING;
    resolver_ask(name, ns_t_a, report, flow);
}

/* Judges the host that a request names, on a copy of the target. The connection keeps its own
 * address and first name, whatever a later request names. */
static const char *judge_name(const struct flow *flow, const char *name)
{
    struct target target = flow->target;

    text_copy(target.name, sizeof target.name, name);
    return name[0] ? verdict_on_name(gateway, &target) : verdict_on_address(gateway, &target);
}

/* Returns why the policy now denies a flow that it allowed earlier, or NULL. During a lookup, the
 * flow's address need not belong to its name, so the lookup's callback calls this again. */
static const char *review(struct flow *flow)
{
    struct target *target = &flow->target;
    const char *denial = flow->latest_name[0] ? judge_name(flow, flow->latest_name) : NULL;

    if (denial)
        return denial;
    if (!target->name[0])
        return verdict_on_address(gateway, target);
    denial = verdict_on_name(gateway, target);
    if (denial || flow->stage == RESOLVING || verdict_trusts_address(gateway, target))
        return denial;
    return verdict_no_rule;
}

/* Ends a flow's lookup. If the flow was closed during the lookup, this frees it and returns
 * false. */
static bool end_lookup(struct flow *flow)
{
    if (flow->stage == CLOSED) {
        free(flow);
        return false;
    }
    flow->stage = CONNECTING;
    return true;
}

static void on_proxy_found(void *context, struct found *found)
{
    struct flow *flow = context;

    if (!end_lookup(flow))
        return;

    const char *denial = review(flow);
    if (denial)
        deny(flow, denial);
    else if (found->count == 0)
        fail(flow, "cannot resolve the proxy's name");
    else
        dial(flow, found->addresses[0], gateway->policy.proxy.port);
}

static void connect_target(struct flow *flow)
{
    const struct proxy *proxy = &gateway->policy.proxy;
    uint32_t address = INADDR_LOOPBACK;

    if (proxy->kind == PROXY_NONE)
        dial(flow, flow->target.address, flow->target.port);
    else if (strcmp(proxy->host, "localhost") == 0 || address_parse(proxy->host, &address))
        dial(flow, address, proxy->port);
    else
        look_up(flow, proxy->host, on_proxy_found);
}

static void on_target_found(void *context, struct found *found)
{
    struct flow *flow = context;

    if (!end_lookup(flow))
        return;

    const char *denial = resolver_screen(found, flow->target.name, flow->target.port);
    if (found->count == 0) {
        finish(flow, denial, "cannot resolve the name");
        return;
    }
    flow->target.address = found->addresses[0];
    denial = review(flow);
    if (denial)
        deny(flow, denial);
    else
        connect_target(flow);
}

/* This callback may run inside relay_step, so it only records the result. The next tick acts on
 * it. */
static void on_aliases_found(void *context, struct found *found)
{
    struct flow *flow = context;

    if (flow->stage == CLOSED) {
        free(flow);
        return;
    }
    flow->checking = false;
    flow->denial = found->code == ns_r_servfail
                       ? "its aliases cannot be looked up"
                       : aliases_why_closed(gateway, found->aliases, flow->target.port);
    if (flow->denial)
        text_copy(flow->target.name, sizeof flow->target.name, flow->checked_name);
    flow->stalled = true;
    next_tick = 0;
}

/* Starts a lookup of `name` if its aliases need checking, and returns true if it did. */
static bool check_aliases(struct flow *flow, const char *name)
{
    struct target target = flow->target;

    text_copy(target.name, sizeof target.name, name);
    if (strcmp(name, flow->checked_name) == 0 || !verdict_needs_aliases(gateway, &target))
        return false;
    text_copy(flow->checked_name, sizeof flow->checked_name, name);
    flow->checking = true;
    resolver_ask(name, ns_t_a, on_aliases_found, flow);
    return true;
}

/* Judges the host of one HTTP request. A denied name replaces the target's, so that the log shows
 * it. */
static const char *judge_request(struct requests *requests, const char *name)
{
    struct flow *flow = CONTAINER_OF(requests, struct flow, requests);
    const char *denial = judge_name(flow, name);

    if (!denial && check_aliases(flow, name))
        return requests_undecided;
    text_copy(denial ? flow->target.name : flow->latest_name, HOST_NAME_SIZE, name);
    return denial;
}

static bool inspect(struct relay *relay)
{
    struct flow *flow = CONTAINER_OF(relay, struct flow, relay);
    struct relay_end *guest = &relay->ends[GUEST], *remote = &relay->ends[REMOTE];

    requests_read_response(&flow->requests, remote->buffer + remote->end - remote->held,
                           remote->held, remote->ended);
    remote->held = 0;
    if (!flow->first_name_checked)
        check_aliases(flow, flow->target.name);
    flow->first_name_checked = true;
    if (flow->checking || flow->denial)
        return !flow->denial;

    const char *denial;
    guest->held -= requests_pass(&flow->requests, guest->buffer + guest->end - guest->held,
                                 guest->held, guest->ended || guest->broken, &denial);
    flow->denial = denial ?: flow->denial;
    return !flow->denial;
}

/* Counts the bytes that were read before the relay began. Returns why they may not pass, or NULL.
 */
static const char *charge_hello(const struct relay_end *guest)
{
    size_t unsent = guest->end - guest->start;

    if (gateway->policy.quota && gateway->bytes_used + unsent > gateway->policy.quota)
        return "the quota is used up";
    return gateway_borrow(gateway, unsent) ? NULL : "the rate is used up";
}

/* Reads the guest's first bytes, and judges them once the hello is complete. Returns why they are
 * denied, or NULL. */
static const char *screen(struct flow *flow)
{
    struct relay_end *guest = &flow->relay.ends[GUEST];
    char name[HOST_NAME_SIZE];

    if (relay_fill(guest, &(uint64_t){HELLO_SIZE_MAX}) < 0)
        guest->broken = true;

    enum hello hello = hello_read(guest->buffer, guest->end, name);
    if (hello == HELLO_INCOMPLETE && !guest->ended && !guest->broken)
        return NULL;
    /* An incomplete HTTP request is refused too, because some servers treat the end of the stream
     * as the end of the headers. */
    if (hello == HELLO_BAD ||
        (hello == HELLO_INCOMPLETE && memmem(guest->buffer, guest->end, "HTTP/1", 6)))
        return "its TLS hello or HTTP request is malformed";

    const char *denial = charge_hello(guest);
    if (denial)
        return denial;
    flow->screened = true;
    requests_open(&flow->requests, judge_request);
    flow->relay.inspect = inspect;
    guest->held = guest->end;
    if (hello != HELLO_NAMED)
        return verdict_on_address(gateway, &flow->target);
    text_copy(flow->target.name, sizeof flow->target.name, name);
    return verdict_on_name(gateway, &flow->target);
}

/* The name in a hello is only the guest's claim. So unless the address is already trusted, the
 * gateway resolves the name itself and connects to the result. */
static void await_hello(struct flow *flow)
{
    const char *denial = screen(flow);

    if (flow->screened && flow->needs_name) {
        flow->needs_name = false;
        flow->deadline = deadline_in_ms(SETUP_TIMEOUT_MS);
    }
    if (denial)
        deny(flow, denial);
    else if (flow->screened && verdict_trusts_address(gateway, &flow->target))
        connect_target(flow);
    else if (flow->screened)
        look_up(flow, flow->target.name, on_target_found);
}

/* Relays a flow whose hello is not complete yet. On ports other than 80 and 443, the server may
 * speak first, or may reply to a few bytes that only look like the start of a hello. So the guest's
 * bytes are forwarded, and also kept to be judged later. That is safe, because no server acts on
 * half a hello. */
static enum relay_state step_unscreened(struct flow *flow, uint64_t *allowance)
{
    struct relay_end *guest = &flow->relay.ends[GUEST], *remote = &flow->relay.ends[REMOTE];

    if (relay_preview(guest, allowance) < 0 || relay_fill(remote, allowance) < 0 ||
        relay_flush(remote) < 0)
        return RELAY_BROKEN;

    bool may_read = *allowance > 0 && remote->end == 0 && !remote->ended;
    bool may_write = *allowance > 0 && guest->start < guest->end;
    return relay_await(&flow->relay, EPOLLIN | (remote->end > 0 ? EPOLLOUT : 0),
                       (may_read ? EPOLLIN : 0) | (may_write ? EPOLLOUT : 0));
}

static void relay_bytes(struct flow *flow)
{
    const char *denial = flow->screened ? NULL : screen(flow);

    if (denial) {
        deny(flow, denial);
        return;
    }

    uint64_t before = gateway_allowance(gateway), allowance = before;
    enum relay_state state =
        flow->screened ? relay_step(&flow->relay, &allowance) : step_unscreened(flow, &allowance);
    gateway_spend(gateway, before - allowance);
    flow->stalled = allowance == 0;
    if (flow->stalled)
        next_tick = MIN(next_tick, deadline_in_ms(TICK_MS));
    if (state == RELAY_REFUSED)
        deny(flow, flow->denial);
    else if (state != RELAY_OPEN)
        finish(flow, NULL, state == RELAY_BROKEN ? "the connection was reset" : NULL);
}

static void start_relaying(struct flow *flow)
{
    if (flow->is_intercepted &&
        handoff_send(gateway->interceptor, &flow->named, &flow->relay) < 0) {
        fail(flow, "the interceptor does not take it");
        return;
    }
    log_flow(flow, "connect", NULL, NULL);
    flow->stage = RELAYING;
    flow->deadline = NEVER;
    relay_bytes(flow);
}

/* The guest has chosen the address, so a secret goes only to one that the gateway has found for the
 * name. */
static void intercept(struct flow *flow)
{
    struct relay_end *remote = &flow->relay.ends[REMOTE];

    text_copy(flow->target.name, sizeof flow->target.name, flow->named.name);

    const char *denial = verdict_on_name(gateway, &flow->target);
    if (denial) {
        deny(flow, denial);
    } else if (verdict_has_resolved(&flow->target)) {
        start_relaying(flow);
    } else {
        loop_drop(&gateway->loop, &remote->socket);
        remote->start = remote->end = 0;
        flow->deadline = deadline_in_ms(SETUP_TIMEOUT_MS);
        next_tick = MIN(next_tick, flow->deadline);
        look_up(flow, flow->target.name, on_target_found);
    }
}

static bool has_spoken(const struct relay_end *end)
{
    return end->start < end->end ||
           recv(end->socket.fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) >= 0 || errno != EAGAIN;
}

/* Holds the guest's first bytes until they show which host it means. It has another protocol if the
 * server speaks first, or if it pauses after what only looked like the start of HTTP. */
static void peek(struct flow *flow)
{
    struct relay_end *guest = &flow->relay.ends[GUEST];
    struct bound_host *named = &flow->named;

    if (!flow->relay.inspect && relay_fill(guest, &(uint64_t){HELLO_SIZE_MAX}) < 0)
        guest->broken = true;
    named->is_plain = !hello_is_tls(guest->buffer, guest->end);
    if (flow->stage != PEEKING)
        flow->deadline = NEVER;
    if (guest->end > 0 && named->is_plain)
        flow->deadline = MIN(flow->deadline, deadline_in_ms(PEEK_TIMEOUT_MS));
    if (hello_read(guest->buffer, guest->end, named->name) == HELLO_INCOMPLETE && !guest->ended &&
        !guest->broken && clock_now() < flow->deadline && !has_spoken(&flow->relay.ends[REMOTE])) {
        next_tick = MIN(next_tick, flow->deadline);
        await(flow, PEEKING, EPOLLIN, EPOLLIN);
        return;
    }
    named->port = flow->target.port;
    flow->has_peeked = true;
    flow->is_intercepted = verdict_intercepts(gateway, named);

    bool is_unpaid = flow->screened && !flow->relay.inspect && !flow->is_intercepted;
    const char *denial = is_unpaid ? charge_hello(guest) : NULL;
    if (denial)
        deny(flow, denial);
    else
        (flow->is_intercepted ? intercept : start_relaying)(flow);
}

static void on_reached(struct flow *flow)
{
    bool may_be_bound = !flow->has_peeked && policy_binds_port(&gateway->policy, flow->target.port);

    (may_be_bound ? peek : start_relaying)(flow);
}

static void send_proxy_request(struct flow *flow)
{
    uint8_t message[PROXY_MESSAGE_MAX];
    size_t size = handshake_build_request(&flow->handshake, message);

    if (send(flow->relay.ends[REMOTE].socket.fd, message, size, MSG_NOSIGNAL) != (ssize_t)size)
        fail(flow, "cannot write to the proxy");
    else
        await(flow, HANDSHAKING, 0, EPOLLIN);
}

static void read_proxy_reply(struct flow *flow)
{
    struct relay_end *remote = &flow->relay.ends[REMOTE];
    bool gone = relay_fill(remote, &(uint64_t){PROXY_ANSWER_MAX}) < 0 || remote->ended;
    struct error err;
    ssize_t size = handshake_read_reply(&flow->handshake, remote->buffer + remote->start,
                                        remote->end - remote->start, &err);

    if (size < 0 || (size == 0 && gone)) {
        fail(flow, size < 0 ? err.message : "the proxy closed the connection");
    } else if (size > 0) {
        remote->start += (size_t)size;
        remote->bytes_read -= (uint64_t)size;
        (flow->handshake.done ? on_reached : send_proxy_request)(flow);
    }
}

static void on_connected(struct flow *flow)
{
    int failure = 0;

    getsockopt(flow->relay.ends[REMOTE].socket.fd, SOL_SOCKET, SO_ERROR, &failure,
               &(socklen_t){sizeof failure});
    flow->handshake =
        (struct handshake){&gateway->policy.proxy, flow->target.address, flow->target.port};
    if (failure)
        fail_to_connect(flow, failure);
    else
        (gateway->policy.proxy.kind == PROXY_NONE ? on_reached : send_proxy_request)(flow);
}

static void on_ready(struct relay *relay)
{
    struct flow *flow = CONTAINER_OF(relay, struct flow, relay);

    if (flow->stage == AWAITING_HELLO)
        await_hello(flow);
    else if (flow->stage == CONNECTING)
        on_connected(flow);
    else if (flow->stage == HANDSHAKING)
        read_proxy_reply(flow);
    else if (flow->stage == PEEKING)
        peek(flow);
    else if (flow->stage == RELAYING)
        relay_bytes(flow);
}

static const char *admit(struct flow *flow)
{
    struct target *target = &flow->target;
    struct sockaddr_in original;

    if (getsockopt(flow->relay.ends[GUEST].socket.fd, SOL_IP, SO_ORIGINAL_DST, &original,
                   &(socklen_t){sizeof original}) < 0)
        return "it has no destination";
    *target = (struct target){ntohl(original.sin_addr.s_addr), ntohs(original.sin_port)};

    const struct address_step *step = gateway_judge(gateway, target->address, target->port);
    if (step->standing == STANDING_DENIED || target->port == 0)
        return step->reason ? step->reason : "it has no port";
    if (flow_count > CONNECTIONS_MAX)
        return "too many connections";
    if (gateway_is_over_quota(gateway))
        return "the quota is used up";
    return verdict_needs_hello(gateway, target) ? NULL : verdict_on_address(gateway, target);
}

/* A guest keeps the answers of an earlier gateway after a fork or a wake. So an address that this
 * one never gave out is not refused before the guest has had a moment to name its host. */
static void await_name(struct flow *flow)
{
    flow->needs_name = true;
    flow->deadline = deadline_in_ms(PEEK_TIMEOUT_MS);
    next_tick = MIN(next_tick, flow->deadline);
    await(flow, AWAITING_HELLO, EPOLLIN, 0);
}

/* The guest has named no host in time, but it may have looked one up, or got a new policy. */
static void judge_without_name(struct flow *flow)
{
    const char *denial = verdict_on_address(gateway, &flow->target);

    flow->needs_name = false;
    flow->deadline = deadline_in_ms(SETUP_TIMEOUT_MS);
    if (denial)
        deny(flow, denial);
    else
        connect_target(flow);
}

static void on_listener(struct watch *watch, uint32_t events)
{
    int fd = loop_accept(&gateway->loop, watch);
    struct flow *flow = fd < 0 ? NULL : calloc(1, sizeof *flow);

    (void)events;
    if (!flow) {
        fd_close(&fd);
        return;
    }
    TAILQ_INSERT_TAIL(&flows, flow, link);
    flow_count++;
    flow->screened = !gateway->policy.has_names;
    flow->deadline = deadline_in_ms(SETUP_TIMEOUT_MS);
    next_tick = MIN(next_tick, flow->deadline);
    set_socket_options(fd);

    const char *denial =
        relay_open(&flow->relay, &gateway->loop, fd, on_ready) < 0 ? "out of memory" : admit(flow);
    if (denial == verdict_no_rule && policy_has_name_for_port(&gateway->policy, flow->target.port))
        await_name(flow);
    else if (denial)
        deny(flow, denial);
    else if (verdict_needs_hello(gateway, &flow->target))
        await(flow, AWAITING_HELLO, EPOLLIN, 0);
    else
        connect_target(flow);
}

int flows_open(struct gateway *owner, int fd, struct error *err)
{
    gateway = owner;
    listener = (struct watch){fd, on_listener};
    return loop_watch(&gateway->loop, &listener, EPOLLIN) < 0
               ? error_errno(err, "cannot watch the relay's port")
               : 0;
}

static bool secrets_have_changed(struct flow *flow)
{
    if (flow->has_peeked)
        return verdict_intercepts(gateway, &flow->named) != flow->is_intercepted;
    return flow->stage == RELAYING && policy_binds_port(&gateway->policy, flow->target.port);
}

void flows_review(const char *cause)
{
    for (struct flow *next, *flow = TAILQ_FIRST(&flows); flow; flow = next) {
        next = TAILQ_NEXT(flow, link);
        if (flow->stage == AWAITING_HELLO)
            continue;

        const char *denial = review(flow) ?: cause;
        if (denial)
            deny(flow, denial);
        else if (secrets_have_changed(flow))
            deny(flow, "the sandbox's secrets have changed");
        else if (gateway->policy.has_names && flow->screened && !flow->relay.inspect)
            deny(flow, "it began before the policy had a name rule");
    }
    next_tick = 0;
}

/* The first flow in the list takes what the rate allows, and then moves to the back, so that the
 * flows take turns. */
int64_t flows_tick(void)
{
    int64_t now = clock_now();

    if (now < next_tick)
        return next_tick;
    next_tick = NEVER;
    for (struct flow *next, *flow = TAILQ_FIRST(&flows); flow; flow = next) {
        next = TAILQ_NEXT(flow, link);
        next_tick = MIN(next_tick, MAX(flow->deadline, now + SLOW_TICK_MS * NS_PER_MS));
        if (gateway_is_over_quota(gateway))
            deny(flow, "the quota is used up");
        else if (now >= flow->deadline && flow->stage == PEEKING)
            peek(flow);
        else if (now >= flow->deadline && flow->needs_name)
            judge_without_name(flow);
        else if (now >= flow->deadline)
            fail(flow, "it timed out");
        else if (flow->stalled)
            relay_bytes(flow);
    }

    struct flow *first = TAILQ_FIRST(&flows);
    if (first) {
        TAILQ_REMOVE(&flows, first, link);
        TAILQ_INSERT_TAIL(&flows, first, link);
    }
    return next_tick;
}

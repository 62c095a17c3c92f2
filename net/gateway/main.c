/* dayfly-gateway. A keeper starts it when the guest first uses the network. Its arguments are the
 * list of the host's resolvers, and the number of bytes of the quota that are already used. */
#include <errno.h>

#include "base/log.h"
#include "base/seccomp.h"
#include "base/socket.h"
#include "base/text.h"
#include "net/gateway/dns.h"
#include "net/gateway/filter.h"
#include "net/gateway/flows.h"
#include "net/gateway/packets.h"
#include "net/gateway/resolver.h"

static struct gateway gateway = {.interceptor = -1};

static int take_bindings(struct fd_list *sent, struct error *err)
{
    AUTO_JSON *bindings = policy_unpack(sent->fds[1], err);

    fd_close(&gateway.interceptor);
    gateway.interceptor = sent->fds[--sent->count];
    return bindings ? policy_bind(&gateway.policy, bindings, err) : -1;
}

static int take_policy(struct error *err)
{
    AUTO(fd_list_close) struct fd_list sent = {0};
    struct proxy proxy = gateway.policy.proxy;
    uint64_t quota = gateway.policy.quota;
    char guest;

    if (socket_receive(GATEWAY_FD_CONTROL, &guest, 1, &sent) != 1 ||
        (sent.count != 1 && sent.count != 3))
        return error_set(err, EPIPE, "the keeper sent no policy");

    AUTO_JSON *document = policy_unpack(sent.fds[0], err);
    if (!document || policy_load(&gateway.policy, document, err) < 0)
        return -1;
    TRY(sent.count == 3 ? take_bindings(&sent, err) : 0);
    if (gateway.policy.quota && !quota)
        gateway.bytes_used = 0;
    flows_review(guest == GATEWAY_NEW_GUEST                     ? "the sandbox was restored"
                 : proxy_is_same(&proxy, &gateway.policy.proxy) ? NULL
                                                                : "the proxy changed");
    return socket_send(GATEWAY_FD_CONTROL, "", 1, NULL) < 0
               ? error_errno(err, "cannot answer the keeper")
               : 0;
}

static _Noreturn void die(const struct error *err)
{
    log_failure(err);
    _exit(EXIT_FAILURE);
}

static void on_control(struct watch *watch, uint32_t events)
{
    struct error err;

    (void)watch;
    (void)events;
    if (take_policy(&err) < 0)
        die(&err);
}

static int start(const char *resolvers, struct error *err)
{
    static struct watch control = {GATEWAY_FD_CONTROL, on_control};

    json_seed();
    TRY(loop_open(&gateway.loop, err));
    gateway.routes = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (gateway.routes < 0 || loop_watch(&gateway.loop, &control, EPOLLIN) < 0)
        return error_errno(err, "cannot open the gateway's sockets");

    TRY(resolver_open(&gateway, resolvers, err));
    TRY(dns_open(&gateway, GATEWAY_FD_SOCKETS + GATEWAY_DNS_UDP,
                 GATEWAY_FD_SOCKETS + GATEWAY_DNS_TCP, err));
    TRY(flows_open(&gateway, GATEWAY_FD_SOCKETS + GATEWAY_RELAY, err));
    TRY(packets_open(&gateway, GATEWAY_FD_SOCKETS + GATEWAY_PACKET_LOG, err));
    TRY(seccomp_confine(&filter_gateway, err));
    return take_policy(err);
}

int main(int argc, char **argv)
{
    struct error err;
    uint64_t spent; /* how much of the quota was used before this gateway started */

    log_init("dayfly-gateway", LOG_INFO);
    if (argc != 3 || !text_to_number(argv[2], INT64_MAX, &spent)) {
        log_error("the gateway is started by a keeper, not by hand");
        return EXIT_FAILURE;
    }
    if (start(argv[1], &err) < 0)
        die(&err);
    gateway.bytes_used = spent;
    for (;;) {
        int64_t lookups_due = resolver_tick();
        int64_t flows_due = flows_tick();

        loop_turn(&gateway.loop, MIN(lookups_due, flows_due));
    }
}

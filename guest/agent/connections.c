#include "guest/agent/connections.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <string.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

#include "guest/agent/interfaces.h"

/* The TCP states that are reset. A connection that is still being opened is left alone, because it
 * will complete over the new network. */
#define CONNECTED                                                                           \
    (1 << TCP_ESTABLISHED | 1 << TCP_FIN_WAIT1 | 1 << TCP_FIN_WAIT2 | 1 << TCP_CLOSE_WAIT | \
     1 << TCP_LAST_ACK | 1 << TCP_CLOSING)

static int ask(int netlink, uint16_t type, uint16_t flags, struct inet_diag_req_v2 body)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {{sizeof request, type, NLM_F_REQUEST | flags}, body};

    return send(netlink, &request, sizeof request, 0) < 0 ? -1 : 0;
}

/* An IPv6 socket can reach the outside only through an IPv4-mapped address, whose last 32-bit word
 * is the IPv4 address. */
static bool leads_out(const struct inet_diag_msg *socket)
{
    size_t word = socket->idiag_family == AF_INET6 ? 3 : 0;
    in_addr_t own = interfaces_own_address().s_addr, peer = socket->id.idiag_dst[word];

    return socket->id.idiag_src[word] == own && peer != own &&
           ntohl(peer) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET;
}

typedef int socket_fn(void *context, int netlink, const struct inet_diag_msg *socket);

/* Visits the TCP sockets of a family that are in one of `states`.
 *
 * The kernel replies to SOCK_DESTROY only if it fails, for example because the socket has just
 * closed. Such a reply arrives in the middle of the dump, and quotes its request, so this can
 * recognize and ignore it. */
static int visit_family(int netlink, uint8_t family, uint32_t states, socket_fn *visit,
                        void *context)
{
    struct nlmsghdr answers[4 * KIB / sizeof(struct nlmsghdr)];

    TRY(ask(netlink, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP,
            (struct inet_diag_req_v2){family, IPPROTO_TCP, .idiag_states = states}));
    for (ssize_t size; (size = recv(netlink, answers, sizeof answers, 0)) > 0;) {
        for (struct nlmsghdr *one = answers; NLMSG_OK(one, size); one = NLMSG_NEXT(one, size)) {
            const struct nlmsgerr *failure = NLMSG_DATA(one);

            if (one->nlmsg_type == NLMSG_DONE ||
                (one->nlmsg_type == NLMSG_ERROR && failure->msg.nlmsg_type != SOCK_DESTROY)) {
                errno = -failure->error;
                return errno ? -1 : 0;
            }
            if (one->nlmsg_type == SOCK_DIAG_BY_FAMILY)
                TRY(visit(context, netlink, NLMSG_DATA(one)));
        }
    }
    return -1;
}

static int visit_sockets(uint32_t states, socket_fn *visit, void *context)
{
    AUTO_CLOSE int netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

    TRY(netlink);
    TRY(visit_family(netlink, AF_INET, states, visit, context));
    return visit_family(netlink, AF_INET6, states, visit, context);
}

static int reset(void *context, int netlink, const struct inet_diag_msg *socket)
{
    struct inet_diag_req_v2 request = {socket->idiag_family, IPPROTO_TCP, .id = socket->id};

    (void)context;
    return leads_out(socket) ? ask(netlink, SOCK_DESTROY, 0, request) : 0;
}

int connections_reset(struct error *err)
{
    if (visit_sockets(CONNECTED, reset, NULL) < 0)
        return error_errno(err, "cannot reset the guest's connections");
    return 0;
}

static int send_listener(void *channel, int netlink, const struct inet_diag_msg *socket)
{
    struct listener listener = {socket->idiag_family, ntohs(socket->id.idiag_sport)};

    (void)netlink;
    memcpy(listener.address, socket->id.idiag_src, sizeof listener.address);
    return channel_send(channel, FRAME_LISTENER, &listener, sizeof listener, NULL, 0,
                        &(struct error){0});
}

int connections_list_ports(struct channel *channel, struct frame *request, struct error *err)
{
    (void)request;
    if (visit_sockets(1 << TCP_LISTEN, send_listener, channel) < 0)
        return error_errno(err, "cannot list the guest's ports");
    return 0;
}

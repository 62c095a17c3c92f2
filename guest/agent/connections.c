#include "guest/agent/connections.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>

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

/* The kernel replies to SOCK_DESTROY only if it fails, for example because the socket has just
 * closed. Such a reply arrives in the middle of the dump, and quotes its request, so this can
 * recognize and ignore it. */
static int reset_family(int netlink, uint8_t family)
{
    struct nlmsghdr answers[4 * KIB / sizeof(struct nlmsghdr)];

    TRY(ask(netlink, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP,
            (struct inet_diag_req_v2){family, IPPROTO_TCP, .idiag_states = CONNECTED}));
    for (ssize_t size; (size = recv(netlink, answers, sizeof answers, 0)) > 0;) {
        for (struct nlmsghdr *one = answers; NLMSG_OK(one, size); one = NLMSG_NEXT(one, size)) {
            const struct inet_diag_msg *socket = NLMSG_DATA(one);
            const struct nlmsgerr *failure = NLMSG_DATA(one);

            if (one->nlmsg_type == NLMSG_DONE ||
                (one->nlmsg_type == NLMSG_ERROR && failure->msg.nlmsg_type != SOCK_DESTROY)) {
                errno = -failure->error;
                return errno ? -1 : 0;
            }
            if (one->nlmsg_type == SOCK_DIAG_BY_FAMILY && leads_out(socket))
                TRY(ask(netlink, SOCK_DESTROY, 0,
                        (struct inet_diag_req_v2){family, IPPROTO_TCP, .id = socket->id}));
        }
    }
    return -1;
}

int connections_reset(struct error *err)
{
    AUTO_CLOSE int netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

    if (netlink < 0 || reset_family(netlink, AF_INET) < 0 || reset_family(netlink, AF_INET6) < 0)
        return error_errno(err, "cannot reset the guest's connections");
    return 0;
}

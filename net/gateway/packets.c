#include "net/gateway/packets.h"

#include <endian.h>
#include <errno.h>
#include <netinet/ip.h>
#include <string.h>

#include <linux/netfilter/nfnetlink_conntrack.h>
#include <linux/netfilter/nfnetlink_log.h>

#include "net/firewall.h"
#include "net/gateway/resolver.h"

#define RECENT_MAX 64

struct summary {
    uint32_t address;
    uint16_t ports[2];
    uint8_t protocol;
    char kind[3];
};

static struct gateway *gateway;
static struct watch source;

/* Returns false for a packet like one that was logged recently. Such repeats are common: a refused
 * packet is sent again, and a reset follows a FIN. */
static bool is_new(struct summary summary)
{
    static struct summary recent[RECENT_MAX];
    static size_t count;

    for (size_t i = 0; i < RECENT_MAX; i++) {
        if (memcmp(&recent[i], &summary, sizeof summary) == 0)
            return false;
    }
    recent[count++ % RECENT_MAX] = summary;
    return true;
}

static bool read_packet(const struct nlattr *payload, struct summary *summary)
{
    struct iphdr header;

    if (!payload || nla_len(payload) < (int)sizeof header)
        return false;
    memcpy(&header, nla_data(payload), sizeof header);
    summary->address = ntohl(header.daddr);
    summary->protocol = header.protocol;

    size_t start = header.ihl * sizeof(uint32_t);
    if ((header.protocol == IPPROTO_TCP || header.protocol == IPPROTO_UDP) &&
        start + sizeof summary->ports <= (size_t)nla_len(payload))
        memcpy(summary->ports, (char *)nla_data(payload) + start, sizeof summary->ports);
    return true;
}

static uint64_t read_bytes(struct nlmsghdr *message, int direction)
{
    const struct nlattr *bytes = NETFILTER_FIND(message, NFULA_CT, direction, CTA_COUNTERS_BYTES);

    return bytes ? be64toh(nla_get_u64(bytes)) : 0;
}

static const char *name_protocol(uint8_t protocol)
{
    return protocol == IPPROTO_TCP    ? "tcp"
           : protocol == IPPROTO_UDP  ? "udp"
           : protocol == IPPROTO_ICMP ? "icmp"
                                      : "other";
}

/* Returns why a logged packet was denied, or NULL. A packet that is logged as allowed can still be
 * denied, because the host's table refuses the host's own addresses after the sandbox's table has
 * accepted them. */
static const char *explain(const char *prefix, const struct event *event)
{
    const struct address_step *step = gateway_judge(gateway, event->address, event->port);

    if (strcmp(prefix, LOGGED_CAPPED) == 0)
        return "too many connections";
    if (step->standing == STANDING_DENIED)
        return step->reason;
    if (strcmp(prefix, LOGGED_DENIED) != 0)
        return NULL;
    return step->standing == STANDING_UNLISTED ? step->reason
                                               : "this policy lets only relayed TCP out";
}

static void log_packet(struct nlmsghdr *message)
{
    struct nlattr *logged = NETFILTER_FIND(message, NFULA_PREFIX);
    struct summary summary = {0};
    char prefix[16];

    if (!logged || !read_packet(NETFILTER_FIND(message, NFULA_PAYLOAD), &summary))
        return;
    nla_strlcpy(prefix, logged, sizeof prefix);
    memcpy(summary.kind, prefix, sizeof summary.kind);
    if (!is_new(summary))
        return;

    const struct resolution *known = resolver_next(summary.address, &(size_t){0});
    struct event event = {
        .kind = strcmp(prefix, LOGGED_CLOSED) == 0 ? "close" : "connect",
        .protocol = name_protocol(summary.protocol),
        .name = known ? known->name : NULL,
        .address = summary.address,
        .port = ntohs(summary.ports[1]),
        .sent = read_bytes(message, CTA_COUNTERS_ORIG),
        .received = read_bytes(message, CTA_COUNTERS_REPLY),
    };
    event.denial = explain(prefix, &event);
    gateway_log(&event);
}

static void on_packets(struct watch *watch, uint32_t events)
{
    static _Alignas(struct nlmsghdr) uint8_t batch[16 * KIB];
    int left = (int)recv(watch->fd, batch, sizeof batch, MSG_DONTWAIT);

    (void)events;
    if (left < 0 && errno == ENOBUFS)
        gateway_log(&(struct event){
            "notice", .remark = "packets came too fast, and some are not in this log"});
    for (struct nlmsghdr *message = (void *)batch; nlmsg_ok(message, left);
         message = nlmsg_next(message, &left))
        log_packet(message);
}

int packets_open(struct gateway *owner, int fd, struct error *err)
{
    gateway = owner;
    source = (struct watch){fd, on_packets};
    return loop_watch(&gateway->loop, &source, EPOLLIN) < 0
               ? error_errno(err, "cannot watch the packet log")
               : 0;
}

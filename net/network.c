#include "net/network.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>

#include "base/file.h"
#include "base/io.h"
#include "base/tap.h"
#include "base/text.h"
#include "net/conntrack.h"
#include "net/firewall.h"
#include "net/forwarding.h"
#include "net/links.h"
#include "net/packet_log.h"

#define HOST_MAC "02:df:00:00:00:03"
#define OWN_NAMESPACE "/proc/thread-self/ns/net"

struct link_name {
    char text[16];
};

static struct link_name host_link_name(uint32_t address)
{
    struct link_name name;

    text_format(name.text, sizeof name.text, HOST_LINK_PREFIX "%u", (address >> 2) % SLOT_COUNT);
    return name;
}

static uint32_t host_address(const struct network *network)
{
    return network->address - 1;
}

static int open_netlinks(struct netlinks *netlinks, struct error *err)
{
    netlinks->route = netlink_open(NETLINK_ROUTE, err);
    netlinks->filter = netlinks->route ? netlink_open(NETLINK_NETFILTER, err) : NULL;
    return netlinks->filter ? 0 : -1;
}

static void close_netlinks(struct netlinks *netlinks)
{
    netlink_close(&netlinks->route);
    netlink_close(&netlinks->filter);
}

/* ENOENT is not an error, because a kernel without IPv6 has no such setting. */
static int turn_off_ipv6(const char *link, struct error *err)
{
    char path[64];

    text_format(path, sizeof path, "/proc/sys/net/ipv6/conf/%s/disable_ipv6", link);
    return file_set(AT_FDCWD, path, "1", err) < 0 && err->code != ENOENT ? -1 : 0;
}

int network_host_is_prepared(struct error *err)
{
    AUTO(netlink_close) struct nl_sock *host = netlink_open(NETLINK_NETFILTER, err);

    return host ? firewall_host_is_prepared(host, err) : -1;
}

/* Unless `thoroughly` is set or the host has no table yet, this makes only one query. The table is
 * installed last, so that after a failure the next sandbox tries again. */
static int prepare_host(struct nl_sock *host, bool thoroughly, struct error *err)
{
    int prepared = firewall_host_is_prepared(host, err);

    TRY(prepared);
    if (!prepared || thoroughly)
        TRY(forwarding_prepare_host(host, err));
    return prepared ? 0 : firewall_prepare_host(host, err);
}

static int open_listener(int type, uint16_t port, struct error *err)
{
    struct sockaddr_in address = address_socket(ROUTER_ADDRESS, port);
    AUTO_CLOSE int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        (type == SOCK_STREAM && listen(fd, CONNECTIONS_MAX) < 0))
        return error_errno(err, "cannot open the gateway's port %u", port);
    return fd_take(&fd);
}

/* Does the setup that is possible only inside the new namespace. It installs the rules before any
 * link is up. */
static int set_up_namespace(struct network *network, const struct policy *policy, struct error *err)
{
    TRY(open_netlinks(&network->inside, err));
    TRY(firewall_apply(network->inside.filter, policy, true, err));
    TRY(turn_off_ipv6("default", err));
    TRY(file_set(AT_FDCWD, "/proc/sys/net/ipv4/ip_forward", "1", err));
    /* The namespace inherits this setting from the host. Source routing would send a packet on to
     * an address that no rule has checked. */
    TRY(file_set(AT_FDCWD, "/proc/sys/net/ipv4/conf/all/accept_source_route", "0", err));
    TRY(file_set(AT_FDCWD, "/proc/sys/net/ipv4/icmp_ratemask", "0", err));
    TRY(file_set(AT_FDCWD, "/proc/sys/net/netfilter/nf_conntrack_acct", "1", err));

    TRY(network->tap = tap_open(TAP_NAME, err));
    TRY(network->tap_link = link_index(network->inside.route, TAP_NAME, err));
    TRY(link_raise(network->inside.route, network->tap_link, ROUTER_MAC, err));
    TRY(link_add_address(network->inside.route, network->tap_link, ROUTER_ADDRESS, err));

    TRY(network->sockets[GATEWAY_DNS_UDP] = open_listener(SOCK_DGRAM, DNS_PORT, err));
    TRY(network->sockets[GATEWAY_DNS_TCP] = open_listener(SOCK_STREAM, DNS_PORT, err));
    TRY(network->sockets[GATEWAY_RELAY] = open_listener(SOCK_STREAM, RELAY_PORT, err));
    return network->sockets[GATEWAY_PACKET_LOG] = packet_log_open(err);
}

/* Claims a free slot by creating its veth. The search has a random start and an odd stride, so it
 * usually finds a slot soon, and visits every slot if it must. */
static int take_slot(struct network *network, struct range pool, int namespace, struct error *err)
{
    uint32_t random[2];

    if (io_random(random, sizeof random) < 0)
        return error_errno(err, "cannot choose a slot");
    for (uint32_t i = 0; i < SLOT_COUNT; i++) {
        uint32_t address = pool.address + (random[0] + i * (random[1] | 1)) % SLOT_COUNT * 4 + 2;
        struct link_name name = host_link_name(address);

        if (link_add_veth(network->host.route, name.text, HOST_MAC, namespace, UPLINK_NAME, err) ==
            0) {
            network->address = address;
            return network->host_link = link_index(network->host.route, name.text, err);
        }
        if (err->code != EEXIST)
            return -1;
    }
    return error_set(err, ENOSPC, "all %u network slots are in use", SLOT_COUNT);
}

static int raise_veth(struct network *network, struct error *err)
{
    struct nl_sock *inside = network->inside.route;

    TRY(turn_off_ipv6(host_link_name(network->address).text, err));
    TRY(link_raise(network->host.route, network->host_link, NULL, err));
    TRY(network->uplink = link_index(inside, UPLINK_NAME, err));
    TRY(link_raise(inside, network->uplink, NULL, err));
    TRY(link_add_address(inside, network->uplink, network->address, err));
    return link_add_default_route(inside, network->uplink, host_address(network), err);
}

/* Returns a descriptor of the new namespace. The process is back in its own afterwards. */
static int make_namespace(struct network *network, const struct policy *policy, struct error *err)
{
    AUTO_CLOSE int outside = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);

    if (outside < 0 || unshare(CLONE_NEWNET) < 0)
        return error_errno(err, "cannot make a network namespace");

    AUTO_CLOSE int inside = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    int result = inside < 0 ? error_errno(err, "cannot open the network namespace")
                            : set_up_namespace(network, policy, err);

    if (setns(outside, CLONE_NEWNET) < 0)
        return error_errno(err, "cannot switch network namespaces");
    return result < 0 ? -1 : fd_take(&inside);
}

/* The host can be prepared last, because nothing crosses the veth before network_connect. */
static int set_up(struct network *network, const struct policy *policy, struct error *err)
{
    TRY(open_netlinks(&network->host, err));

    AUTO_CLOSE int inside = make_namespace(network, policy, err);
    TRY(inside);
    TRY(take_slot(network, policy->pool, inside, err));
    TRY(raise_veth(network, err));
    return prepare_host(network->host.filter, false, err);
}

int network_open(struct network *network, const struct policy *policy, struct error *err)
{
    *network = (struct network){.tap = -1, .sockets = {[0 ... GATEWAY_SOCKET_COUNT - 1] = -1}};
    if (set_up(network, policy, err) == 0)
        return 0;

    network_release(network);
    fd_close(&network->tap);
    for (size_t i = 0; i < GATEWAY_SOCKET_COUNT; i++)
        fd_close(&network->sockets[i]);
    close_netlinks(&network->host);
    close_netlinks(&network->inside);
    *network = (struct network){0};
    return -1;
}

/* Adding the neighbour entry releases the packets that were queued for the host's MAC address. */
int network_connect(struct network *network, struct error *err)
{
    TRY(prepare_host(network->host.filter, true, err));
    TRY(forwarding_open_link(host_link_name(network->address).text, err));
    TRY(conntrack_forget(network->host.filter, network->address, false, err));
    TRY(link_add_address(network->host.route, network->host_link, host_address(network), err));
    return link_add_neighbour(network->inside.route, network->uplink, host_address(network),
                              HOST_MAC, err);
}

/* A TCP connection that the new policy denies is reset at its next packet. Other flows could keep
 * receiving without sending one, so this deletes their conntrack entries. Those that are still
 * allowed then start again. */
int network_apply(struct network *network, const struct policy *policy, struct error *err)
{
    TRY(firewall_apply(network->inside.filter, policy, false, err));
    return conntrack_forget(network->inside.filter, GUEST_ADDRESS, true, err);
}

void network_release(struct network *network)
{
    struct error ignored;

    if (network->host_link > 0)
        link_delete(network->host.route, network->host_link, &ignored);
    network->host_link = 0;
}

int network_count_bytes(struct network *network, uint64_t *sent, uint64_t *received,
                        struct error *err)
{
    *sent = *received = 0;
    if (!network_is_open(network))
        return 0;
    return link_count_bytes(network->inside.route, network->tap_link, sent, received, err);
}

#include "net/links.h"

#include <net/if.h>
#include <netinet/ip.h>
#include <sys/ioctl.h>

#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <netlink/route/link/veth.h>
#include <netlink/route/neighbour.h>
#include <netlink/route/route.h>

#include "base/text.h"

static void put_object(void *pointer)
{
    nl_object_put(*(struct nl_object **)pointer);
}

static void put_address(struct nl_addr **address)
{
    nl_addr_put(*address);
}

#define AUTO_OBJECT AUTO(put_object)
#define AUTO_ADDRESS AUTO(put_address) struct nl_addr

static struct nl_addr *make_address(uint32_t address, int prefix)
{
    struct nl_addr *made = nl_addr_build(AF_INET, &(uint32_t){htonl(address)}, sizeof address);

    if (made)
        nl_addr_set_prefixlen(made, prefix);
    return made;
}

static struct nl_addr *make_mac(const char *text)
{
    uint8_t bytes[6];

    return text && text_to_mac(text, bytes) ? nl_addr_build(AF_LLC, bytes, sizeof bytes) : NULL;
}

static int out_of_memory(struct error *err)
{
    return netlink_check(-NLE_NOMEM, "set up the network", err);
}

int link_index(struct nl_sock *socket, const char *name, struct error *err)
{
    struct ifreq request = {0};

    text_copy(request.ifr_name, sizeof request.ifr_name, name);
    if (ioctl(nl_socket_get_fd(socket), SIOCGIFINDEX, &request) < 0)
        return error_errno(err, "cannot find the link %s", name);
    return request.ifr_ifindex;
}

int link_raise(struct nl_sock *socket, int index, const char *mac, struct error *err)
{
    AUTO_OBJECT struct rtnl_link *link = rtnl_link_alloc();
    AUTO_ADDRESS *address = make_mac(mac);

    if (!link || (mac && !address))
        return out_of_memory(err);
    rtnl_link_set_ifindex(link, index);
    rtnl_link_set_flags(link, IFF_UP);
    if (address)
        rtnl_link_set_addr(link, address);
    return netlink_check(rtnl_link_change(socket, link, link, 0), "bring a link up", err);
}

/* Configures one end of a veth. By default the kernel would create a queue for each processor that
 * the host could have. The MTU admits any packet, so one that is too large for the guest reaches
 * the sandbox's namespace, which still knows its connection and can notify its sender. */
static void describe_end(struct rtnl_link *end, const char *name)
{
    rtnl_link_set_name(end, name);
    rtnl_link_set_mtu(end, IP_MAXPACKET);
    rtnl_link_set_num_tx_queues(end, 1);
    rtnl_link_set_num_rx_queues(end, 1);
}

int link_add_veth(struct nl_sock *socket, const char *name, const char *mac, int far,
                  const char *far_name, struct error *err)
{
    AUTO_OBJECT struct rtnl_link *link = rtnl_link_veth_alloc();
    AUTO_OBJECT struct rtnl_link *peer = link ? rtnl_link_veth_get_peer(link) : NULL;
    AUTO_ADDRESS *address = make_mac(mac);

    if (!peer || !address)
        return out_of_memory(err);
    describe_end(link, name);
    describe_end(peer, far_name);
    rtnl_link_set_addr(link, address);
    rtnl_link_set_ns_fd(peer, far);
    return netlink_check(rtnl_link_add(socket, link, NLM_F_CREATE | NLM_F_EXCL), "make a veth pair",
                         err);
}

int link_delete(struct nl_sock *socket, int index, struct error *err)
{
    AUTO_OBJECT struct rtnl_link *link = rtnl_link_alloc();

    if (!link)
        return out_of_memory(err);
    rtnl_link_set_ifindex(link, index);
    return netlink_check(rtnl_link_delete(socket, link), "delete a link", err);
}

int link_add_address(struct nl_sock *socket, int index, uint32_t address, struct error *err)
{
    AUTO_OBJECT struct rtnl_addr *entry = rtnl_addr_alloc();
    AUTO_ADDRESS *local = make_address(address, LINK_PREFIX);

    if (!entry || !local || rtnl_addr_set_local(entry, local) < 0)
        return out_of_memory(err);
    rtnl_addr_set_ifindex(entry, index);
    return netlink_check(rtnl_addr_add(socket, entry, NLM_F_REPLACE), "add an address", err);
}

int link_add_default_route(struct nl_sock *socket, int index, uint32_t router, struct error *err)
{
    AUTO_OBJECT struct rtnl_route *route = rtnl_route_alloc();
    AUTO_ADDRESS *everywhere = make_address(0, 0);
    AUTO_ADDRESS *via = make_address(router, 32);
    struct rtnl_nexthop *hop = route && everywhere && via ? rtnl_route_nh_alloc() : NULL;

    if (!hop)
        return out_of_memory(err);
    rtnl_route_nh_set_ifindex(hop, index);
    rtnl_route_nh_set_gateway(hop, via);
    rtnl_route_add_nexthop(route, hop);
    rtnl_route_set_dst(route, everywhere);
    return netlink_check(rtnl_route_add(socket, route, 0), "add a route", err);
}

int link_add_neighbour(struct nl_sock *socket, int index, uint32_t address, const char *mac,
                       struct error *err)
{
    AUTO_OBJECT struct rtnl_neigh *neighbour = rtnl_neigh_alloc();
    AUTO_ADDRESS *destination = make_address(address, 32);
    AUTO_ADDRESS *hardware = make_mac(mac);

    if (!neighbour || !destination || !hardware)
        return out_of_memory(err);
    rtnl_neigh_set_ifindex(neighbour, index);
    rtnl_neigh_set_dst(neighbour, destination);
    rtnl_neigh_set_lladdr(neighbour, hardware);
    rtnl_neigh_set_state(neighbour, NUD_PERMANENT);
    return netlink_check(rtnl_neigh_add(socket, neighbour, NLM_F_CREATE | NLM_F_REPLACE),
                         "add a neighbour", err);
}

int link_count_bytes(struct nl_sock *socket, int index, uint64_t *received, uint64_t *sent,
                     struct error *err)
{
    AUTO_OBJECT struct rtnl_link *link = NULL;

    TRY(netlink_check(rtnl_link_get_kernel(socket, index, NULL, &link), "read a link's counters",
                      err));
    *received = rtnl_link_get_stat(link, RTNL_LINK_RX_BYTES);
    *sent = rtnl_link_get_stat(link, RTNL_LINK_TX_BYTES);
    return 0;
}

#include "net/firewall.h"

#include <netinet/tcp.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter_ipv4.h>

#include "net/nft.h"

#define NEW NF_CT_STATE_BIT(IP_CT_NEW)
#define KNOWN (NF_CT_STATE_BIT(IP_CT_ESTABLISHED) | NF_CT_STATE_BIT(IP_CT_RELATED))

/* The names of the chains. In both tables, JUDGE sees a packet before NAT has changed its
 * destination. */
#define JUDGE "judge"
#define FORWARD "forward"
#define REDIRECT "redirect"
#define TRANSLATE "translate"
#define DENY "deny"
#define CAP "cap"
#define REFUSE "refuse"

/* A packet crosses the veth "sealed": its source is rewritten to the broadcast address of its slot,
 * and the host's table restores the sandbox's own address. If someone flushes that table, the
 * kernel treats the packet as a martian, and neither delivers nor forwards it. */
#define SEAL "seal"
#define UNSEAL "unseal"

static const struct nft_chain host_chains[] = {
    {UNSEAL, "filter", NF_INET_PRE_ROUTING, NF_IP_PRI_CONNTRACK_DEFRAG + 1},
    {JUDGE, "filter", NF_INET_PRE_ROUTING, NF_IP_PRI_MANGLE},
    {FORWARD, "filter", NF_INET_FORWARD, NF_IP_PRI_MANGLE},
    {TRANSLATE, "nat", NF_INET_POST_ROUTING, NF_IP_PRI_NAT_SRC},
    {REFUSE},
};

static const struct nft_chain sandbox_chains[] = {
    {JUDGE, "filter", NF_INET_PRE_ROUTING, NF_IP_PRI_MANGLE, .drops = true},
    {REDIRECT, "nat", NF_INET_PRE_ROUTING, NF_IP_PRI_NAT_DST},
    {FORWARD, "filter", NF_INET_FORWARD, NF_IP_PRI_FILTER},
    {TRANSLATE, "nat", NF_INET_POST_ROUTING, NF_IP_PRI_NAT_SRC},
    {SEAL, "filter", NF_INET_POST_ROUTING, NF_IP_PRI_NAT_SRC + 1},
    {DENY},
    {CAP},
    {REFUSE},
};

static const struct range router = {ROUTER_ADDRESS, 32};
static const struct range guest = {GUEST_ADDRESS, 32};

static void add_chains(struct nft *nft, const struct nft_chain *chains, size_t count)
{
    nft_table(nft);
    for (size_t i = 0; i < count; i++)
        nft_chain(nft, &chains[i]);
}

static void rule_from(struct nft *nft, const char *chain, const char *link)
{
    nft_rule(nft, chain);
    nft_if_link(nft, NFT_META_IIFNAME, link);
}

static void rule_to(struct nft *nft, const char *chain, const char *link)
{
    nft_rule(nft, chain);
    nft_if_link(nft, NFT_META_OIFNAME, link);
}

static void add_host_rules(struct nft *nft)
{
    rule_from(nft, UNSEAL, HOST_LINK_PREFIX);
    nft_if_ipv4(nft, true);
    nft_set_lowest_bit_of_source(nft, false);

    /* A guest may not reach any address of the host, even one that NAT would translate to a
     * container's published port. */
    rule_from(nft, JUDGE, HOST_LINK_PREFIX);
    nft_if_destination_is_unicast(nft, false);
    nft_goto(nft, REFUSE);
    nft_refuse_all(nft, REFUSE);

    /* Nobody may open a connection to a sandbox, not even another sandbox. */
    rule_to(nft, FORWARD, HOST_LINK_PREFIX);
    nft_if_state(nft, NEW | NF_CT_STATE_INVALID_BIT | NF_CT_STATE_UNTRACKED_BIT);
    nft_goto(nft, REFUSE);

    /* An invalid packet would bypass NAT, and leave the host with the sandbox's address. */
    rule_from(nft, FORWARD, HOST_LINK_PREFIX);
    nft_if_state(nft, NF_CT_STATE_INVALID_BIT);
    nft_drop(nft);

    /* Clamp the TCP MSS, because the guest's MTU is fixed in the bake and the host's may be
     * smaller. */
    for (int inbound = 0; inbound < 2; inbound++) {
        (inbound ? rule_to : rule_from)(nft, FORWARD, HOST_LINK_PREFIX);
        nft_if_tcp_flags(nft, TH_SYN);
        nft_fit_segments_to_route(nft);
    }

    rule_from(nft, TRANSLATE, HOST_LINK_PREFIX);
    nft_masquerade(nft);
}

/* This looks for rules rather than for the table, because a flushed table keeps its chains but has
 * no rules. */
int firewall_host_is_prepared(struct nl_sock *host, struct error *err)
{
    return nft_count_rules(host, NFPROTO_INET, UNSEAL, err);
}

int firewall_prepare_host(struct nl_sock *host, struct error *err)
{
    struct nft nft;

    nft_begin(&nft, NFPROTO_INET);
    add_chains(&nft, host_chains, ARRAY_LEN(host_chains));
    nft_flush_rules(&nft);
    add_host_rules(&nft);
    return nft_commit(&nft, host, err);
}

static void accept_answers(struct nft *nft)
{
    rule_from(nft, JUDGE, UPLINK_NAME);
    nft_if_state(nft, KNOWN);
    nft_accept(nft);
}

/* Adds the rules that apply under every policy. */
static void add_guards(struct nft *nft)
{
    nft_rule(nft, JUDGE);
    nft_if_ipv4(nft, false);
    nft_drop(nft);

    accept_answers(nft);

    rule_from(nft, JUDGE, UPLINK_NAME);
    nft_drop(nft);

    nft_rule(nft, JUDGE);
    nft_if_source(nft, false, guest);
    nft_drop(nft);

    nft_rule(nft, JUDGE);
    nft_if_state(nft, NF_CT_STATE_INVALID_BIT);
    nft_goto(nft, REFUSE);

    nft_rule(nft, JUDGE);
    nft_if_first_packet(nft);
    nft_if_rate_above(nft, NEW_CONNECTIONS_EACH_SECOND, NEW_CONNECTIONS_BURST);
    nft_goto(nft, CAP);

    nft_rule(nft, JUDGE);
    nft_if_destination(nft, true, router);
    nft_if_port(nft, DNS_PORT);
    nft_accept(nft);

    nft_rule(nft, JUDGE);
    nft_if_first_packet(nft);
    nft_if_connections_above(nft, CONNECTIONS_MAX);
    nft_goto(nft, CAP);
}

/* Adds a rule that accepts or denies the packets that match `step`. A `protocol` of 0 matches all
 * protocols. */
static void add_verdict(struct nft *nft, const struct address_step *step, uint8_t protocol,
                        bool allowed)
{
    nft_rule(nft, JUDGE);
    if (step->range.prefix > 0)
        nft_if_destination(nft, true, step->range);
    if (protocol)
        nft_if_protocol(nft, protocol);
    if (step->port)
        nft_if_port(nft, step->port);
    if (allowed)
        nft_accept(nft);
    else
        nft_goto(nft, DENY);
}

/* Adds the rules for one step of the policy. If a step allows only some protocols, packets of the
 * others fall through to the later steps, which all deny them. */
static void add_step(struct nft *nft, const struct policy *policy, const struct address_step *step)
{
    bool datagrams = policy_routes_datagrams(policy, step->standing);

    if (step->standing == STANDING_DENIED ||
        (step->standing == STANDING_UNLISTED && !policy->has_names)) {
        add_verdict(nft, step, 0, false);
    } else if (datagrams && !step->port) {
        add_verdict(nft, step, 0, true);
    } else {
        add_verdict(nft, step, IPPROTO_TCP, true);
        if (datagrams)
            add_verdict(nft, step, IPPROTO_UDP, true);
    }
}

/* Sends the TCP for that port, or for all ports if it is 0, to the gateway. */
static void add_relay(struct nft *nft, uint16_t port)
{
    nft_rule(nft, REDIRECT);
    nft_if_protocol(nft, IPPROTO_TCP);
    if (port)
        nft_if_port(nft, port);
    nft_if_destination(nft, false, router);
    nft_redirect(nft, RELAY_PORT);

    /* The only TCP that reaches this rule belongs to connections that the kernel began to route
     * under an earlier policy. */
    rule_from(nft, FORWARD, TAP_NAME);
    nft_if_protocol(nft, IPPROTO_TCP);
    if (port)
        nft_if_port(nft, port);
    nft_goto(nft, DENY);
}

static void add_routing(struct nft *nft, const struct policy *policy)
{
    if (policy_needs_relay(policy)) {
        add_relay(nft, 0);
    } else {
        for (uint16_t port = 0; (port = policy_next_bound_port(policy, port));)
            add_relay(nft, port);
    }

    rule_from(nft, FORWARD, TAP_NAME);
    nft_if_first_packet(nft);
    nft_log(nft, PACKET_LOG_GROUP, LOGGED_ALLOWED);

    rule_from(nft, FORWARD, TAP_NAME);
    nft_if_tcp_flags(nft, TH_FIN | TH_RST);
    nft_log(nft, PACKET_LOG_GROUP, LOGGED_CLOSED);

    rule_to(nft, TRANSLATE, UPLINK_NAME);
    nft_masquerade(nft);
}

static void add_policy(struct nft *nft, const struct policy *policy)
{
    static const char *const logged[][2] = {{DENY, LOGGED_DENIED}, {CAP, LOGGED_CAPPED}};

    add_guards(nft);
    for (size_t i = 0; i < policy->step_count; i++)
        add_step(nft, policy, &policy->steps[i]);
    nft_rule(nft, JUDGE);
    nft_goto(nft, DENY);
    add_routing(nft, policy);

    for (size_t i = 0; i < ARRAY_LEN(logged); i++) {
        nft_rule(nft, logged[i][0]);
        nft_log(nft, PACKET_LOG_GROUP, logged[i][1]);
        nft_goto(nft, REFUSE);
    }
}

int firewall_apply(struct nl_sock *sandbox, const struct policy *policy, bool first_time,
                   struct error *err)
{
    struct nft nft;

    nft_begin(&nft, NFPROTO_INET);
    if (first_time)
        add_chains(&nft, sandbox_chains, ARRAY_LEN(sandbox_chains));
    else
        nft_flush_rules(&nft);
    nft_refuse_all(&nft, REFUSE);

    rule_to(&nft, SEAL, UPLINK_NAME);
    nft_if_ipv4(&nft, true);
    nft_set_lowest_bit_of_source(&nft, true);

    if (policy) {
        add_policy(&nft, policy);
    } else {
        /* Replies are still let in, so that the guest acknowledges them and gets a reset. */
        accept_answers(&nft);
        rule_from(&nft, JUDGE, TAP_NAME);
        nft_goto(&nft, REFUSE);
    }
    return nft_commit(&nft, sandbox, err);
}

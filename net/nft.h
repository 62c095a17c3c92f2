/* Builds one nftables transaction on a table named "dayfly". It uses libnl because libnftnl needs
 * libmnl, which Debian does not ship for static linking.
 *
 * To add a rule, call nft_rule, and then its tests and actions in the order in which `nft` would
 * print them. */
#pragma once

#include <stdbool.h>

#include "net/address.h"
#include "net/netlink.h"

#define NFT_TABLE "dayfly"

struct nft {
    uint8_t family;
    uint8_t *batch;
    size_t size, capacity;
    struct nl_msg *message; /* the message that is being built */
    struct nlattr *expressions;
    bool failed; /* memory ran out; nft_commit reports it */
};

/* Returns the number of rules in `chain`, or 0 if the chain or its table does not exist. `family`
 * is NFPROTO_INET or NFPROTO_IPV4. */
int nft_count_rules(struct nl_sock *socket, uint8_t family, const char *chain, struct error *err);

void nft_begin(struct nft *nft, uint8_t family);
/* Applies the whole transaction atomically, and frees what `nft` holds. */
int nft_commit(struct nft *nft, struct nl_sock *socket, struct error *err);

/* Creates the table. Neither this nor nft_chain fails if the table or chain exists already. */
void nft_table(struct nft *nft);
void nft_delete_table(struct nft *nft);
void nft_flush_rules(struct nft *nft);

/* `type` is "filter" or "nat", or NULL for a chain that is only jumped to. */
struct nft_chain {
    const char *name, *type;
    int hook, priority;
    bool drops; /* the chain's policy is to drop a packet that no rule decides on */
};

void nft_chain(struct nft *nft, const struct nft_chain *chain);
void nft_rule(struct nft *nft, const char *chain);

/* Tests. Passing false for `is` negates a test. */
void nft_if_ipv4(struct nft *nft, bool is);
void nft_if_protocol(struct nft *nft, uint8_t protocol);
/* Matches the start of a link's name. `key` is NFT_META_IIFNAME or NFT_META_OIFNAME. */
void nft_if_link(struct nft *nft, int key, const char *name_prefix);
void nft_if_source(struct nft *nft, bool is, struct range range);
void nft_if_destination(struct nft *nft, bool is, struct range range);
/* Matches the destination port of TCP and UDP, and of any other protocol that has the same bytes at
 * that offset. */
void nft_if_port(struct nft *nft, uint16_t port);
void nft_if_tcp_flags(struct nft *nft, uint8_t any_of);
void nft_if_state(struct nft *nft, uint32_t any_of);
/* Matches only until one of a flow's packets has passed. The state "new" would not do, because a
 * flow that gets no reply stays in that state. */
void nft_if_first_packet(struct nft *nft);
void nft_if_destination_is_unicast(struct nft *nft, bool is);
void nft_if_answer_to_masqueraded(struct nft *nft);
void nft_if_routed_to_link(struct nft *nft, const char *name_prefix);
void nft_if_rate_above(struct nft *nft, uint64_t each_second, uint32_t burst);
void nft_if_connections_above(struct nft *nft, uint32_t count);

/* Actions. */
void nft_accept(struct nft *nft);
void nft_drop(struct nft *nft);
void nft_goto(struct nft *nft, const char *chain);
void nft_log(struct nft *nft, uint16_t group, const char *prefix);
void nft_masquerade(struct nft *nft);
void nft_redirect(struct nft *nft, uint16_t port);
void nft_fit_segments_to_route(struct nft *nft);
/* Rewrites the lowest bit of the source address. Use it only in a rule that matches IPv4. */
void nft_set_lowest_bit_of_source(struct nft *nft, bool value);
/* Makes the host send a copy of the packet to its destination, as if it were the host's own packet.
 * The copy is untracked, and has "don't fragment" set. This works only in an IPv4 table. */
void nft_send_copy(struct nft *nft);

/* Ends a chain with two rules that reject every packet, with a TCP reset or else an ICMP error, so
 * that the sender fails immediately. */
void nft_refuse_all(struct nft *nft, const char *chain);

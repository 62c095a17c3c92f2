/* Composes one nftables transaction on a table named "dayfly". It is written on libnl because
 * libnftnl needs libmnl, which Debian does not ship for static linking.
 *
 * A rule is nft_rule, then tests and actions, in the order in which `nft` would show them. */
#pragma once

#include <stdbool.h>

#include "net/address.h"
#include "net/netlink.h"

#define NFT_TABLE "dayfly"

struct nft {
    uint8_t family;
    uint8_t *batch;
    size_t size, capacity;
    struct nl_msg *message; /* being composed */
    struct nlattr *expressions;
    bool failed; /* for want of memory; nft_commit reports it */
};

/* 0 if the chain or its table is not there. A `family` is NFPROTO_INET or NFPROTO_IPV4. */
int nft_count_rules(struct nl_sock *socket, uint8_t family, const char *chain, struct error *err);

void nft_begin(struct nft *nft, uint8_t family);
/* All of it takes effect, or none. It frees `nft`. */
int nft_commit(struct nft *nft, struct nl_sock *socket, struct error *err);

/* Neither a table nor a chain minds being there already. */
void nft_table(struct nft *nft);
void nft_delete_table(struct nft *nft);
void nft_flush_rules(struct nft *nft);

/* `type` is "filter" or "nat", or NULL for a chain that is only jumped to. */
struct nft_chain {
    const char *name, *type;
    int hook, priority;
    bool drops; /* what no rule decides */
};

void nft_chain(struct nft *nft, const struct nft_chain *chain);
void nft_rule(struct nft *nft, const char *chain);

/* Tests. With `is` false, each holds where it would not. */
void nft_if_ipv4(struct nft *nft, bool is);
void nft_if_protocol(struct nft *nft, uint8_t protocol);
/* `key` is NFT_META_IIFNAME or NFT_META_OIFNAME. */
void nft_if_link(struct nft *nft, int key, const char *name_prefix);
void nft_if_source(struct nft *nft, bool is, struct range range);
void nft_if_destination(struct nft *nft, bool is, struct range range);
/* Holds for TCP and UDP alike, and for whatever else has those bytes there. */
void nft_if_port(struct nft *nft, uint16_t port);
void nft_if_tcp_flags(struct nft *nft, uint8_t any_of);
void nft_if_state(struct nft *nft, uint32_t any_of);
/* A flow that gets no answer stays "new". This holds only until one of its packets has passed. */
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
/* For IPv4 packets only. */
void nft_set_lowest_bit_of_source(struct nft *nft, bool value);
/* For an IPv4 table only. The host sends the copy toward its destination as it would a packet of
 * its own, untracked and with "don't fragment" set. */
void nft_send_copy(struct nft *nft);

/* Two rules that end a chain: the sender is told at once, by a TCP reset or else by ICMP. */
void nft_refuse_all(struct nft *nft, const char *chain);

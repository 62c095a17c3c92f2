#include "net/nft.h"

#include <endian.h>
#include <errno.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <string.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tuple_common.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>

#define TCP_FLAGS_OFFSET 13

/* A 32-bit netlink attribute. A list of these ends with an entry of type 0. */
struct number {
    int type;
    uint32_t value;
};

#define NUMBERS(...) ((const struct number[]){__VA_ARGS__, {0}})

static void check(struct nft *nft, int result)
{
    nft->failed |= result < 0;
}

static void put(struct nft *nft, int type, const void *data, size_t size)
{
    check(nft, nft->failed ? 0 : nla_put(nft->message, type, (int)size, data));
}

static void put_text(struct nft *nft, int type, const char *text)
{
    put(nft, type, text, strlen(text) + 1);
}

static void put_numbers(struct nft *nft, const struct number *numbers)
{
    for (; numbers && numbers->type; numbers++)
        put(nft, numbers->type, &(uint32_t){htonl(numbers->value)}, sizeof(uint32_t));
}

static struct nlattr *nest(struct nft *nft, int type)
{
    struct nlattr *start = nft->failed ? NULL : nla_nest_start(nft->message, type | NLA_F_NESTED);

    nft->failed |= !start;
    return start;
}

static void unnest(struct nft *nft, struct nlattr *start)
{
    check(nft, nft->failed ? 0 : nla_nest_end(nft->message, start));
}

static void put_value(struct nft *nft, int type, const void *data, size_t size)
{
    struct nlattr *start = nest(nft, type);

    put(nft, NFTA_DATA_VALUE, data, size);
    unnest(nft, start);
}

static void end_message(struct nft *nft)
{
    if (nft->expressions)
        unnest(nft, nft->expressions);
    nft->expressions = NULL;

    size_t size = nft->message ? nlmsg_hdr(nft->message)->nlmsg_len : 0;
    if (nft->size + size > nft->capacity) {
        uint8_t *grown = realloc(nft->batch, 2 * nft->capacity + 16 * KIB);

        nft->failed |= !grown;
        nft->batch = grown ? grown : nft->batch;
        nft->capacity = 2 * nft->capacity + 16 * KIB;
    }
    if (size > 0 && !nft->failed) {
        memcpy(nft->batch + nft->size, nlmsg_hdr(nft->message), size);
        nft->size += size;
    }
    nlmsg_free(nft->message);
    nft->message = NULL;
}

static void start(struct nft *nft, struct nl_msg *message)
{
    end_message(nft);
    nft->message = message;
    nft->failed |= !message;
}

/* Tables, chains and rules all use the same attribute number for the table's name. */
static void start_command(struct nft *nft, unsigned command, int flags)
{
    start(nft, netfilter_message(NFNL_SUBSYS_NFTABLES, command, flags, nft->family, 0));
    put_text(nft, NFTA_TABLE_NAME, NFT_TABLE);
}

static int note_rule(struct nl_msg *message, void *count)
{
    (void)message;
    ++*(int *)count;
    return NL_OK;
}

int nft_count_rules(struct nl_sock *socket, uint8_t family, const char *chain, struct error *err)
{
    struct nl_msg *query =
        netfilter_message(NFNL_SUBSYS_NFTABLES, NFT_MSG_GETRULE, NLM_F_DUMP, family, 0);
    int count = 0;

    if (query) {
        nla_put_string(query, NFTA_RULE_TABLE, NFT_TABLE);
        nla_put_string(query, NFTA_RULE_CHAIN, chain);
    }
    TRY(netlink_ask(socket, query, note_rule, &count, "read the host's nftables rules", err));
    return count;
}

void nft_begin(struct nft *nft, uint8_t family)
{
    *nft = (struct nft){family};
    start(nft, netfilter_message(0, NFNL_MSG_BATCH_BEGIN, 0, AF_UNSPEC, NFNL_SUBSYS_NFTABLES));
}

/* The kernel has queued its replies by the time that send returns: an error for each command that
 * failed, and the one acknowledgement that nft_commit asked for. */
static int send_batch(const struct nft *nft, int fd)
{
    struct {
        struct nlmsghdr header;
        int error;
    } answer;
    int first_error = 1;

    setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &(int){(int)MAX(nft->size, 32 * KIB)}, sizeof(int));
    TRY(send(fd, nft->batch, nft->size, 0));
    while (recv(fd, &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer) {
        if (first_error >= 0)
            first_error = answer.error;
    }
    errno = first_error > 0 ? errno : -first_error;
    return first_error == 0 ? 0 : -1;
}

int nft_commit(struct nft *nft, struct nl_sock *socket, struct error *err)
{
    if (nft->message)
        nlmsg_hdr(nft->message)->nlmsg_flags |= NLM_F_ACK;
    start(nft, netfilter_message(0, NFNL_MSG_BATCH_END, 0, AF_UNSPEC, NFNL_SUBSYS_NFTABLES));
    end_message(nft);

    AUTO_FREE uint8_t *batch = nft->batch;
    errno = ENOMEM;
    if (!nft->failed && send_batch(nft, nl_socket_get_fd(socket)) == 0)
        return 0;
    error_record_errno(err, "cannot install nftables rules");
    return error_hint(
        err, "the kernel needs nf_tables with its NAT, reject, log, limit and fib modules");
}

void nft_table(struct nft *nft)
{
    start_command(nft, NFT_MSG_NEWTABLE, NLM_F_CREATE);
}

void nft_delete_table(struct nft *nft)
{
    start_command(nft, NFT_MSG_DELTABLE, 0);
}

void nft_flush_rules(struct nft *nft)
{
    start_command(nft, NFT_MSG_DELRULE, 0);
}

void nft_chain(struct nft *nft, const struct nft_chain *chain)
{
    start_command(nft, NFT_MSG_NEWCHAIN, NLM_F_CREATE);
    put_text(nft, NFTA_CHAIN_NAME, chain->name);
    if (!chain->type)
        return;
    put_text(nft, NFTA_CHAIN_TYPE, chain->type);
    put_numbers(nft, NUMBERS({NFTA_CHAIN_POLICY, chain->drops ? NF_DROP : NF_ACCEPT}));

    struct nlattr *hook = nest(nft, NFTA_CHAIN_HOOK);
    put_numbers(nft, NUMBERS({NFTA_HOOK_HOOKNUM, (uint32_t)chain->hook},
                             {NFTA_HOOK_PRIORITY, (uint32_t)chain->priority}));
    unnest(nft, hook);
}

void nft_rule(struct nft *nft, const char *chain)
{
    start_command(nft, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND);
    put_text(nft, NFTA_RULE_CHAIN, chain);
    nft->expressions = nest(nft, NFTA_RULE_EXPRESSIONS);
}

struct expression {
    struct nlattr *element, *data;
};

static struct expression begin_expression(struct nft *nft, const char *name,
                                          const struct number *numbers)
{
    struct expression expression = {nest(nft, NFTA_LIST_ELEM)};

    put_text(nft, NFTA_EXPR_NAME, name);
    if (numbers)
        expression.data = nest(nft, NFTA_EXPR_DATA);
    put_numbers(nft, numbers);
    return expression;
}

static void end_expression(struct nft *nft, struct expression expression)
{
    if (expression.data)
        unnest(nft, expression.data);
    unnest(nft, expression.element);
}

static void express(struct nft *nft, const char *name, const struct number *numbers)
{
    end_expression(nft, begin_expression(nft, name, numbers));
}

/* Every test loads register 1, perhaps masks it, and compares it. */

static void load_meta(struct nft *nft, int key)
{
    express(nft, "meta", NUMBERS({NFTA_META_KEY, (uint32_t)key}, {NFTA_META_DREG, NFT_REG_1}));
}

static void load_packet(struct nft *nft, uint32_t header, uint32_t offset, uint32_t size)
{
    express(nft, "payload",
            NUMBERS({NFTA_PAYLOAD_BASE, header}, {NFTA_PAYLOAD_OFFSET, offset},
                    {NFTA_PAYLOAD_LEN, size}, {NFTA_PAYLOAD_DREG, NFT_REG_1}));
}

static void mask_and_flip(struct nft *nft, const void *bits, const void *flipped, uint32_t size)
{
    struct expression expression =
        begin_expression(nft, "bitwise",
                         NUMBERS({NFTA_BITWISE_SREG, NFT_REG_1}, {NFTA_BITWISE_DREG, NFT_REG_1},
                                 {NFTA_BITWISE_LEN, size}));

    put_value(nft, NFTA_BITWISE_MASK, bits, size);
    put_value(nft, NFTA_BITWISE_XOR, flipped, size);
    end_expression(nft, expression);
}

static void mask(struct nft *nft, const void *bits, uint32_t size)
{
    mask_and_flip(nft, bits, &(uint32_t){0}, size);
}

static void compare(struct nft *nft, bool equal, const void *value, size_t size)
{
    struct expression expression = begin_expression(
        nft, "cmp",
        NUMBERS({NFTA_CMP_SREG, NFT_REG_1}, {NFTA_CMP_OP, equal ? NFT_CMP_EQ : NFT_CMP_NEQ}));

    put_value(nft, NFTA_CMP_DATA, value, size);
    end_expression(nft, expression);
}

static void if_any_bit(struct nft *nft, const void *bits, uint32_t size)
{
    mask(nft, bits, size);
    compare(nft, false, &(uint32_t){0}, size);
}

void nft_if_ipv4(struct nft *nft, bool is)
{
    load_meta(nft, NFT_META_NFPROTO);
    compare(nft, is, &(uint8_t){NFPROTO_IPV4}, 1);
}

void nft_if_protocol(struct nft *nft, uint8_t protocol)
{
    load_meta(nft, NFT_META_L4PROTO);
    compare(nft, true, &protocol, 1);
}

void nft_if_link(struct nft *nft, int key, const char *name_prefix)
{
    load_meta(nft, key);
    compare(nft, true, name_prefix, strlen(name_prefix));
}

static void if_address(struct nft *nft, bool is, uint32_t offset, struct range range)
{
    load_packet(nft, NFT_PAYLOAD_NETWORK_HEADER, offset, sizeof range.address);
    if (range.prefix < 32)
        mask(nft, &(uint32_t){htonl(range_mask(range))}, sizeof range.address);
    compare(nft, is, &(uint32_t){htonl(range.address)}, sizeof range.address);
}

void nft_if_source(struct nft *nft, bool is, struct range range)
{
    if_address(nft, is, offsetof(struct iphdr, saddr), range);
}

void nft_if_destination(struct nft *nft, bool is, struct range range)
{
    if_address(nft, is, offsetof(struct iphdr, daddr), range);
}

void nft_if_port(struct nft *nft, uint16_t port)
{
    load_packet(nft, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, dest), sizeof port);
    compare(nft, true, &(uint16_t){htons(port)}, sizeof port);
}

void nft_if_tcp_flags(struct nft *nft, uint8_t any_of)
{
    nft_if_protocol(nft, IPPROTO_TCP);
    load_packet(nft, NFT_PAYLOAD_TRANSPORT_HEADER, TCP_FLAGS_OFFSET, 1);
    if_any_bit(nft, &any_of, 1);
}

void nft_if_state(struct nft *nft, uint32_t any_of)
{
    express(nft, "ct", NUMBERS({NFTA_CT_KEY, NFT_CT_STATE}, {NFTA_CT_DREG, NFT_REG_1}));
    if_any_bit(nft, &any_of, sizeof any_of);
}

void nft_if_first_packet(struct nft *nft)
{
    express(nft, "ct", NUMBERS({NFTA_CT_KEY, NFT_CT_STATUS}, {NFTA_CT_DREG, NFT_REG_1}));
    mask(nft, &(uint32_t){IPS_CONFIRMED}, sizeof(uint32_t));
    compare(nft, true, &(uint32_t){0}, sizeof(uint32_t));
}

void nft_if_destination_is_unicast(struct nft *nft, bool is)
{
    express(nft, "fib",
            NUMBERS({NFTA_FIB_FLAGS, NFTA_FIB_F_DADDR}, {NFTA_FIB_RESULT, NFT_FIB_RESULT_ADDRTYPE},
                    {NFTA_FIB_DREG, NFT_REG_1}));
    compare(nft, is, &(uint32_t){RTN_UNICAST}, sizeof(uint32_t));
}

void nft_if_answer_to_masqueraded(struct nft *nft)
{
    express(nft, "ct", NUMBERS({NFTA_CT_KEY, NFT_CT_STATUS}, {NFTA_CT_DREG, NFT_REG_1}));
    if_any_bit(nft, &(uint32_t){IPS_SRC_NAT}, sizeof(uint32_t));
    express(nft, "ct", NUMBERS({NFTA_CT_KEY, NFT_CT_DIRECTION}, {NFTA_CT_DREG, NFT_REG_1}));
    compare(nft, true, &(uint8_t){IP_CT_DIR_REPLY}, 1);
}

void nft_if_routed_to_link(struct nft *nft, const char *name_prefix)
{
    express(nft, "fib",
            NUMBERS({NFTA_FIB_FLAGS, NFTA_FIB_F_DADDR}, {NFTA_FIB_RESULT, NFT_FIB_RESULT_OIFNAME},
                    {NFTA_FIB_DREG, NFT_REG_1}));
    compare(nft, true, name_prefix, strlen(name_prefix));
}

void nft_if_rate_above(struct nft *nft, uint64_t each_second, uint32_t burst)
{
    struct expression expression =
        begin_expression(nft, "limit",
                         NUMBERS({NFTA_LIMIT_BURST, burst}, {NFTA_LIMIT_TYPE, NFT_LIMIT_PKTS},
                                 {NFTA_LIMIT_FLAGS, NFT_LIMIT_F_INV}));

    put(nft, NFTA_LIMIT_RATE, &(uint64_t){htobe64(each_second)}, sizeof(uint64_t));
    put(nft, NFTA_LIMIT_UNIT, &(uint64_t){htobe64(1)}, sizeof(uint64_t));
    end_expression(nft, expression);
}

void nft_if_connections_above(struct nft *nft, uint32_t count)
{
    express(nft, "connlimit",
            NUMBERS({NFTA_CONNLIMIT_COUNT, count}, {NFTA_CONNLIMIT_FLAGS, NFT_CONNLIMIT_F_INV}));
}

static void decide(struct nft *nft, int code, const char *chain)
{
    struct expression expression =
        begin_expression(nft, "immediate", NUMBERS({NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT}));
    struct nlattr *data = nest(nft, NFTA_IMMEDIATE_DATA);
    struct nlattr *verdict = nest(nft, NFTA_DATA_VERDICT);

    put_numbers(nft, NUMBERS({NFTA_VERDICT_CODE, (uint32_t)code}));
    if (chain)
        put_text(nft, NFTA_VERDICT_CHAIN, chain);
    unnest(nft, verdict);
    unnest(nft, data);
    end_expression(nft, expression);
}

void nft_accept(struct nft *nft)
{
    decide(nft, NF_ACCEPT, NULL);
}

void nft_drop(struct nft *nft)
{
    decide(nft, NF_DROP, NULL);
}

void nft_goto(struct nft *nft, const char *chain)
{
    decide(nft, NFT_GOTO, chain);
}

void nft_log(struct nft *nft, uint16_t group, const char *prefix)
{
    struct expression expression = begin_expression(nft, "log", NUMBERS({0}));

    put(nft, NFTA_LOG_GROUP, &(uint16_t){htons(group)}, sizeof group);
    put_text(nft, NFTA_LOG_PREFIX, prefix);
    end_expression(nft, expression);
}

void nft_masquerade(struct nft *nft)
{
    express(nft, "masq", NULL);
}

void nft_redirect(struct nft *nft, uint16_t port)
{
    struct expression expression =
        begin_expression(nft, "immediate", NUMBERS({NFTA_IMMEDIATE_DREG, NFT_REG_1}));

    put_value(nft, NFTA_IMMEDIATE_DATA, &(uint16_t){htons(port)}, sizeof port);
    end_expression(nft, expression);
    express(nft, "redir", NUMBERS({NFTA_REDIR_REG_PROTO_MIN, NFT_REG_1}));
}

void nft_fit_segments_to_route(struct nft *nft)
{
    express(nft, "rt", NUMBERS({NFTA_RT_KEY, NFT_RT_TCPMSS}, {NFTA_RT_DREG, NFT_REG_1}));
    express(nft, "byteorder",
            NUMBERS({NFTA_BYTEORDER_SREG, NFT_REG_1}, {NFTA_BYTEORDER_DREG, NFT_REG_1},
                    {NFTA_BYTEORDER_OP, NFT_BYTEORDER_HTON}, {NFTA_BYTEORDER_LEN, 2},
                    {NFTA_BYTEORDER_SIZE, 2}));

    struct expression expression =
        begin_expression(nft, "exthdr",
                         NUMBERS({NFTA_EXTHDR_OP, NFT_EXTHDR_OP_TCPOPT}, {NFTA_EXTHDR_OFFSET, 2},
                                 {NFTA_EXTHDR_LEN, 2}, {NFTA_EXTHDR_SREG, NFT_REG_1}));
    put(nft, NFTA_EXTHDR_TYPE, &(uint8_t){TCPOPT_MAXSEG}, 1);
    end_expression(nft, expression);
}

void nft_set_lowest_bit_of_source(struct nft *nft, bool value)
{
    uint32_t offset = offsetof(struct iphdr, saddr), size = sizeof(uint32_t);

    load_packet(nft, NFT_PAYLOAD_NETWORK_HEADER, offset, size);
    mask_and_flip(nft, &(uint32_t){htonl(~1U)}, &(uint32_t){htonl(value)}, size);
    express(nft, "payload",
            NUMBERS({NFTA_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER}, {NFTA_PAYLOAD_OFFSET, offset},
                    {NFTA_PAYLOAD_LEN, size}, {NFTA_PAYLOAD_SREG, NFT_REG_1},
                    {NFTA_PAYLOAD_CSUM_TYPE, NFT_PAYLOAD_CSUM_INET},
                    {NFTA_PAYLOAD_CSUM_OFFSET, offsetof(struct iphdr, check)},
                    {NFTA_PAYLOAD_CSUM_FLAGS, NFT_PAYLOAD_L4CSUM_PSEUDOHDR}));
}

void nft_send_copy(struct nft *nft)
{
    load_packet(nft, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, daddr), sizeof(uint32_t));
    express(nft, "dup", NUMBERS({NFTA_DUP_SREG_ADDR, NFT_REG_1}));
}

void nft_refuse_all(struct nft *nft, const char *chain)
{
    nft_rule(nft, chain);
    nft_if_protocol(nft, IPPROTO_TCP);
    express(nft, "reject", NUMBERS({NFTA_REJECT_TYPE, NFT_REJECT_TCP_RST}));

    nft_rule(nft, chain);
    struct expression expression =
        begin_expression(nft, "reject", NUMBERS({NFTA_REJECT_TYPE, NFT_REJECT_ICMPX_UNREACH}));
    put(nft, NFTA_REJECT_ICMP_CODE, &(uint8_t){NFT_REJECT_ICMPX_ADMIN_PROHIBITED}, 1);
    end_expression(nft, expression);
}

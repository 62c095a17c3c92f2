#include "net/diagnosis.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <string.h>
#include <unistd.h>

#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter_ipv4/ip_tables.h>

#include "base/file.h"
#include "base/text.h"
#include "net/firewall.h"
#include "net/forwarding.h"

#define BLOCKERS_MAX 16

#define IPTABLES_FIX(program)                                                  \
    "run: " program " -I FORWARD -i " HOST_LINK_PREFIX "+ -j ACCEPT; " program \
    " -I FORWARD -o " HOST_LINK_PREFIX "+ -j ACCEPT"

#define IPTABLES_OUTPUT_FIX(program) "run: " program " -I OUTPUT -o " HOST_LINK_PREFIX "+ -j ACCEPT"

/* A chain that drops every packet that none of its rules accepts. An accept in Dayfly's own table
 * cannot override that. It is a forward chain or, on a host that does not route, an output chain,
 * because replies to sandboxes pass through the output hook there. */
struct blocker {
    uint8_t family;
    char table[64], chain[64];
    bool is_output, has_exception;
};

struct blockers {
    struct blocker each[BLOCKERS_MAX];
    size_t count;
    bool host_routes;
};

static uint8_t family_of(struct nlmsghdr *header)
{
    return ((struct nfgenmsg *)nlmsg_data(header))->nfgen_family;
}

static int note_chain(struct nl_msg *message, void *context)
{
    struct blockers *blockers = context;
    struct nlmsghdr *header = nlmsg_hdr(message);
    struct nlattr *hook = NETFILTER_FIND(header, NFTA_CHAIN_HOOK, NFTA_HOOK_HOOKNUM);
    struct nlattr *policy = NETFILTER_FIND(header, NFTA_CHAIN_POLICY);
    struct blocker blocker = {family_of(header)};

    if (!hook || !policy)
        return NL_OK;
    blocker.is_output = ntohl(nla_get_u32(hook)) == NF_INET_LOCAL_OUT && !blockers->host_routes;
    if ((!blocker.is_output && ntohl(nla_get_u32(hook)) != NF_INET_FORWARD) ||
        blockers->count == BLOCKERS_MAX ||
        (blocker.family != NFPROTO_IPV4 && blocker.family != NFPROTO_INET))
        return NL_OK;
    nla_strlcpy(blocker.table, NETFILTER_FIND(header, NFTA_CHAIN_TABLE), sizeof blocker.table);
    nla_strlcpy(blocker.chain, NETFILTER_FIND(header, NFTA_CHAIN_NAME), sizeof blocker.chain);

    /* firewalld ends its forward chain with a rule that rejects. */
    if (ntohl(nla_get_u32(policy)) == NF_DROP ||
        (!blocker.is_output && strcmp(blocker.table, "firewalld") == 0))
        blockers->each[blockers->count++] = blocker;
    return NL_OK;
}

static bool names_our_links(const void *data, size_t size)
{
    return memmem(data, size, HOST_LINK_PREFIX, strlen(HOST_LINK_PREFIX)) != NULL;
}

static int note_rule(struct nl_msg *message, void *context)
{
    struct blockers *blockers = context;
    struct nlmsghdr *header = nlmsg_hdr(message);

    for (struct blocker *one = blockers->each; one < blockers->each + blockers->count; one++) {
        bool is_in_chain = nla_strcmp(NETFILTER_FIND(header, NFTA_RULE_CHAIN), one->chain) == 0;

        one->has_exception |=
            (is_in_chain || !one->is_output) && one->family == family_of(header) &&
            nla_strcmp(NETFILTER_FIND(header, NFTA_RULE_TABLE), one->table) == 0 &&
            names_our_links(header, header->nlmsg_len);
    }
    return NL_OK;
}

static bool is_of_iptables(const struct blocker *blocker, const char *chain)
{
    return strcmp(blocker->chain, chain) == 0 && strcmp(blocker->table, "filter") == 0 &&
           blocker->family == NFPROTO_IPV4;
}

static bool has_plain_names(const struct blocker *blocker)
{
    return text_is_name(blocker->table, 32, "_-") && text_is_name(blocker->chain, 32, "_-");
}

static int report_output(const struct blocker *blocker, const char *family, struct error *err)
{
    error_record(err, EPERM, "the chain %s of table \"%s %s\" drops the answers to sandboxes",
                 blocker->chain, family, blocker->table);
    if (is_of_iptables(blocker, "OUTPUT"))
        return error_hint(err, IPTABLES_OUTPUT_FIX("iptables"));
    if (!has_plain_names(blocker))
        return error_hint(err, "have that chain accept packets to the links " HOST_LINK_PREFIX "*");
    return error_hint(err,
                      "run: nft 'insert rule %s %s %s oifname \"" HOST_LINK_PREFIX "*\" accept'",
                      family, blocker->table, blocker->chain);
}

static int report(const struct blocker *blocker, struct error *err)
{
    const char *family = blocker->family == NFPROTO_INET ? "inet" : "ip";

    if (blocker->is_output)
        return report_output(blocker, family, err);
    error_record(err, EPERM, "the chain %s of table \"%s %s\" drops forwarded packets",
                 blocker->chain, family, blocker->table);
    if (strcmp(blocker->table, "firewalld") == 0)
        return error_hint(err,
                          "run: firewall-cmd --zone=trusted --add-interface=" HOST_LINK_PREFIX "+");
    if (is_of_iptables(blocker, "FORWARD"))
        return error_hint(err, IPTABLES_FIX("iptables"));
    if (!has_plain_names(blocker))
        return error_hint(
            err, "have that chain accept packets from and to the links " HOST_LINK_PREFIX "*");
    return error_hint(err,
                      "run: nft 'insert rule %s %s %s iifname \"" HOST_LINK_PREFIX "*\" accept; "
                      "insert rule %s %s %s oifname \"" HOST_LINK_PREFIX "*\" accept'",
                      family, blocker->table, blocker->chain, family, blocker->table,
                      blocker->chain);
}

static int diagnose_nftables(bool host_routes, struct error *err)
{
    AUTO(netlink_close) struct nl_sock *socket = netlink_open(NETLINK_NETFILTER, err);
    struct blockers blockers = {.host_routes = host_routes};

    if (!socket)
        return -1;
    TRY(netlink_ask(socket,
                    netfilter_message(NFNL_SUBSYS_NFTABLES, NFT_MSG_GETCHAIN, NLM_F_DUMP, 0, 0),
                    note_chain, &blockers, "read the nftables chains", err));
    TRY(netlink_ask(socket,
                    netfilter_message(NFNL_SUBSYS_NFTABLES, NFT_MSG_GETRULE, NLM_F_DUMP, 0, 0),
                    note_rule, &blockers, "read the nftables rules", err));
    for (size_t i = 0; i < blockers.count; i++) {
        if (!blockers.each[i].has_exception)
            return report(&blockers.each[i], err);
    }
    return 0;
}

/* Returns true if the chain of `hook` has the policy DROP. Legacy iptables stores a chain's policy
 * as an entry after its rules. */
static bool legacy_drops(const struct ipt_getinfo *info, const char *rules, int hook)
{
    const char *last = rules + info->underflow[hook];
    const struct xt_standard_target *policy =
        (const void *)(last + ((const struct ipt_entry *)last)->target_offset);

    return policy->verdict == -NF_DROP - 1;
}

/* This first checks that the filter table is in use, because querying an unused table would load
 * its kernel module. */
static int diagnose_legacy_iptables(bool host_routes, struct error *err)
{
    AUTO(blob_free) struct blob tables = {0};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW);
    struct ipt_getinfo info = {.name = "filter"};

    if (file_read(AT_FDCWD, "/proc/thread-self/net/ip_tables_names", KIB, &tables, err) < 0 ||
        !strstr((char *)tables.data, "filter") ||
        getsockopt(fd, SOL_IP, IPT_SO_GET_INFO, &info, &(socklen_t){sizeof info}) < 0)
        return 0;

    socklen_t size = (socklen_t)sizeof(struct ipt_get_entries) + info.size;
    AUTO_FREE struct ipt_get_entries *entries = calloc(1, size);
    if (entries)
        *entries = (struct ipt_get_entries){"filter", info.size};
    if (!entries || getsockopt(fd, SOL_IP, IPT_SO_GET_ENTRIES, entries, &size) < 0)
        return error_errno(err, "cannot read the iptables rules");

    const char *rules = (char *)entries->entrytable;
    if (legacy_drops(&info, rules, NF_INET_FORWARD) && !names_our_links(rules, info.size)) {
        error_record(err, EPERM, "the FORWARD chain of legacy iptables drops forwarded packets");
        return error_hint(err, IPTABLES_FIX("iptables-legacy"));
    }

    unsigned first = info.hook_entry[NF_INET_LOCAL_OUT], last = info.underflow[NF_INET_LOCAL_OUT];
    if (host_routes || !legacy_drops(&info, rules, NF_INET_LOCAL_OUT) ||
        names_our_links(rules + first, last - first))
        return 0;
    error_record(err, EPERM, "the OUTPUT chain of legacy iptables drops the answers to sandboxes");
    return error_hint(err, IPTABLES_OUTPUT_FIX("iptables-legacy"));
}

int diagnose_firewall(struct error *err)
{
    if (geteuid() != 0) {
        error_record(err, EPERM, "only root can read the firewall");
        return error_hint(err, "run it with sudo");
    }

    int host_routes = forwarding_host_routes(err);
    TRY(host_routes);
    TRY(diagnose_nftables(host_routes, err));
    return diagnose_legacy_iptables(host_routes, err);
}

/* After the header line of /proc/net/route, each line starts with a link's name and a destination
 * in hexadecimal. */
int diagnose_pool(struct range pool, struct error *err)
{
    AUTO(blob_free) struct blob table = {0};

    TRY(file_read(AT_FDCWD, "/proc/thread-self/net/route", 256 * MIB, &table, err));
    for (char *line, *rest = strchr((char *)table.data, '\n'); (line = strsep(&rest, "\n"));) {
        const char *link = strsep(&line, "\t");
        uint32_t destination = line ? ntohl((uint32_t)strtoul(line, NULL, 16)) : 0;

        if (range_has(pool, destination) && !text_after(link, HOST_LINK_PREFIX)) {
            error_record(err, EADDRINUSE, "the link %s has a route into the sandboxes' range %s/%u",
                         link, address_format(pool.address).text, pool.prefix);
            return error_hint(err, "set DAYFLY_NETWORK to a /16 that this host does not use");
        }
    }
    return 0;
}

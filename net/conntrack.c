#include "net/conntrack.h"

#include <arpa/inet.h>
#include <errno.h>

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>

/* The kernel's headers do not export the flags of CTA_FILTER. */
#define FILTER_BY_SOURCE 1

struct removal {
    struct nl_msg *request;
    struct removal *next;
};

struct search {
    uint32_t source;
    bool keep_tcp, failed;
    struct removal *removals;
};

static struct nl_msg *conntrack_message(unsigned type, int flags)
{
    return netfilter_message(NFNL_SUBSYS_CTNETLINK, type, flags, AF_INET, 0);
}

/* Makes a request for all the connections that `source` opened. */
static struct nl_msg *make_query(unsigned type, int flags, uint32_t source)
{
    struct nl_msg *query = conntrack_message(type, flags);

    if (!query)
        return NULL;

    struct nlattr *tuple = nla_nest_start(query, CTA_TUPLE_ORIG | NLA_F_NESTED);
    struct nlattr *addresses = nla_nest_start(query, CTA_TUPLE_IP | NLA_F_NESTED);
    nla_put_u32(query, CTA_IP_V4_SRC, htonl(source));
    nla_nest_end(query, addresses);
    nla_nest_end(query, tuple);

    struct nlattr *filter = nla_nest_start(query, CTA_FILTER | NLA_F_NESTED);
    nla_put_u32(query, CTA_FILTER_ORIG_FLAGS, FILTER_BY_SOURCE);
    nla_nest_end(query, filter);
    return query;
}

/* Queues the deletion of one listed connection. It checks the source again, because the table may
 * hold the host's own connections, and the kernel may ignore the query's filter. */
static int note_connection(struct nl_msg *message, void *context)
{
    struct search *search = context;
    struct nlmsghdr *header = nlmsg_hdr(message);
    struct nlattr *tuple = NETFILTER_FIND(header, CTA_TUPLE_ORIG);
    struct nlattr *zone = NETFILTER_FIND(header, CTA_ZONE);
    struct nlattr *source = NETFILTER_FIND(header, CTA_TUPLE_ORIG, CTA_TUPLE_IP, CTA_IP_V4_SRC);
    struct nlattr *protocol =
        NETFILTER_FIND(header, CTA_TUPLE_ORIG, CTA_TUPLE_PROTO, CTA_PROTO_NUM);

    if (!source || !protocol || nla_get_u32(source) != htonl(search->source) ||
        (search->keep_tcp && nla_get_u8(protocol) == IPPROTO_TCP))
        return NL_OK;

    struct removal *removal = malloc(sizeof *removal);
    struct nl_msg *request = conntrack_message(IPCTNL_MSG_CT_DELETE, 0);
    if (!removal || !request ||
        nla_put(request, CTA_TUPLE_ORIG | NLA_F_NESTED, nla_len(tuple), nla_data(tuple)) < 0 ||
        (zone && nla_put_u16(request, CTA_ZONE, nla_get_u16(zone)) < 0)) {
        search->failed = true;
        nlmsg_free(request);
        free(removal);
        return NL_OK;
    }
    *removal = (struct removal){request, search->removals};
    search->removals = removal;
    return NL_OK;
}

static int list_and_delete(struct nl_sock *socket, uint32_t source, bool keep_tcp,
                           struct error *err)
{
    struct search search = {source, keep_tcp};
    int result = netlink_ask(socket, make_query(IPCTNL_MSG_CT_GET, NLM_F_DUMP, source),
                             note_connection, &search, "list connections", err);
    struct error refusal;

    for (struct removal *one; (one = search.removals); free(one)) {
        search.removals = one->next;
        if (netlink_ask(socket, one->request, NULL, NULL, "forget a connection", &refusal) < 0 &&
            refusal.code != ENODEV)
            result = error_set(err, refusal.code, "%s", refusal.message);
    }
    return search.failed ? error_set(err, ENOMEM, "cannot list connections: out of memory")
                         : result;
}

/* A filtered flush is several times faster than a listing, which locks each bucket of the host's
 * table. Before 6.12, Linux refuses it, because the query's tuple is not complete. */
int conntrack_forget(struct nl_sock *socket, uint32_t source, bool keep_tcp, struct error *err)
{
    if (!keep_tcp && netlink_ask(socket, make_query(IPCTNL_MSG_CT_DELETE, 0, source), NULL, NULL,
                                 "forget connections", &(struct error){0}) >= 0)
        return 0;
    return list_and_delete(socket, source, keep_tcp, err);
}

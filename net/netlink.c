#include "net/netlink.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/netfilter/nfnetlink.h>

struct nl_sock *netlink_open(int protocol, struct error *err)
{
    struct nl_sock *socket = nl_socket_alloc();

    if (netlink_check(socket ? nl_connect(socket, protocol) : -NLE_NOMEM, "open a netlink socket",
                      err) < 0)
        netlink_close(&socket);
    else
        nl_socket_disable_seq_check(socket);
    return socket;
}

void netlink_close(struct nl_sock **socket)
{
    nl_socket_free(*socket);
    *socket = NULL;
}

int netlink_check(int result, const char *doing, struct error *err)
{
    if (result >= 0)
        return result;

    int code = result == -NLE_EXIST                                  ? EEXIST
               : result == -NLE_OBJ_NOTFOUND || result == -NLE_NODEV ? ENODEV
                                                                     : EIO;
    return error_set(err, code, "cannot %s: %s", doing, nl_geterror(result));
}

struct nl_msg *netfilter_message(unsigned subsystem, unsigned type, int flags, uint8_t family,
                                 uint16_t resource)
{
    struct nl_msg *message =
        nlmsg_alloc_simple((int)(subsystem << 8 | type), NLM_F_REQUEST | flags);
    struct nfgenmsg header = {family, NFNETLINK_V0, htons(resource)};

    if (message)
        nlmsg_append(message, &header, sizeof header, NLMSG_ALIGNTO);
    return message;
}

/* A dump ends with NLMSG_DONE, and any other reply ends with an acknowledgement. */
int netlink_ask(struct nl_sock *socket, struct nl_msg *request, nl_recvmsg_msg_cb_t each,
                void *context, const char *doing, struct error *err)
{
    bool dump = request && (nlmsg_hdr(request)->nlmsg_flags & NLM_F_DUMP) == NLM_F_DUMP;
    int result = request ? nl_send_auto(socket, request) : -NLE_NOMEM;

    nlmsg_free(request);
    nl_socket_modify_cb(socket, NL_CB_VALID, each ? NL_CB_CUSTOM : NL_CB_DEFAULT, each, context);
    if (result >= 0)
        result = dump ? nl_recvmsgs_default(socket) : nl_wait_for_ack(socket);
    nl_socket_modify_cb(socket, NL_CB_VALID, NL_CB_DEFAULT, NULL, NULL);
    /* A dump is marked as interrupted when any program changes any table, and may then lack an
     * entry. All callers can tolerate that. */
    if (result == -NLE_DUMP_INTR)
        result = 0;
    return netlink_check(result, doing, err);
}

struct nlattr *netfilter_find(struct nlmsghdr *message, const int *path)
{
    struct nlattr *found = nlmsg_valid_hdr(message, sizeof(struct nfgenmsg))
                               ? nlmsg_find_attr(message, sizeof(struct nfgenmsg), *path)
                               : NULL;

    while (found && *++path)
        found = nla_find(nla_data(found), nla_len(found), *path);
    return found;
}

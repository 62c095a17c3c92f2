/* dayfly-gateway: one sandbox's resolver, its relay for TCP, and the writer of its egress log.
 * It parses what a hostile guest sends, so it runs in a jail and under seccomp. */
#pragma once

#include "base/loop.h"
#include "net/network.h"

/* Its descriptors. The log is its stdout, and the first policy is waiting at the control socket.
 * Each policy is a one-byte packet with a policy_pack, and is answered with a byte once it is
 * in force. */
enum {
    GATEWAY_FD_CONTROL = 3,
    GATEWAY_FD_SOCKETS, /* in the order of `enum gateway_socket` */
    GATEWAY_FD_COUNT = GATEWAY_FD_SOCKETS + GATEWAY_SOCKET_COUNT,
};

/* Two for each connection, and some for DNS. */
#define GATEWAY_OPEN_FILES (2 * CONNECTIONS_MAX + 256)

struct gateway {
    struct loop loop;
    struct policy policy;
    int routes; /* a netlink socket, to learn the host's own addresses */

    /* Bytes in both directions: all since the quota was set, and what the rate allows now. What
     * must be taken whole, such as a lookup, can leave the latter in debt. */
    uint64_t bytes_used;
    int64_t tokens;
    int64_t tokens_from;
};

/* As policy_judge_address, and the host's own addresses are denied too. */
const struct address_step *gateway_judge(struct gateway *gateway, uint32_t address, uint16_t port);

bool gateway_is_over_quota(const struct gateway *gateway);

/* How many bytes may move now. */
uint64_t gateway_allowance(struct gateway *gateway);
void gateway_spend(struct gateway *gateway, uint64_t bytes);

/* Spends `bytes` at once, unless the debt is a second's worth already. */
bool gateway_borrow(struct gateway *gateway, uint64_t bytes);

/* One line of the egress log. What is NULL, empty or 0 is left out. */
struct event {
    const char *kind;   /* "lookup", "connect", "close" or "notice" */
    const char *denial; /* why it was denied; NULL if it was allowed */
    const char *protocol;
    const char *name;
    uint32_t address;
    uint16_t port;
    uint64_t sent, received;
    const char *remark; /* why something that was allowed failed */
};

void gateway_log(const struct event *event);

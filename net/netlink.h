/* Netlink sockets, through libnl. A socket stays with the network namespace that it was made in. */
#pragma once

#include <stdbool.h>

#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>

#include "base/error.h"

/* NULL on failure. */
struct nl_sock *netlink_open(int protocol, struct error *err);
void netlink_close(struct nl_sock **socket);

/* Passes on a libnl result, and turns a failure into an error. */
int netlink_check(int result, const char *doing, struct error *err);

/* A message to one of netfilter's subsystems. NULL for want of memory. */
struct nl_msg *netfilter_message(unsigned subsystem, unsigned type, int flags, uint8_t family,
                                 uint16_t resource);

/* Takes `request` over. `each` gets the messages of the answer, and may be NULL. */
int netlink_ask(struct nl_sock *socket, struct nl_msg *request, nl_recvmsg_msg_cb_t each,
                void *context, const char *doing, struct error *err);

/* Follows a path of attribute types, which ends in 0, from a netfilter message. NULL if it is
 * absent. */
struct nlattr *netfilter_find(struct nlmsghdr *message, const int *path);
#define NETFILTER_FIND(message, ...) netfilter_find(message, (const int[]){__VA_ARGS__, 0})

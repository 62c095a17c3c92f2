/* Netlink sockets, through libnl. A socket stays in the network namespace in which it was
 * created. */
#pragma once

#include <stdbool.h>

#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>

#include "base/error.h"

/* Opens a socket for a netlink protocol. Returns NULL on failure. */
struct nl_sock *netlink_open(int protocol, struct error *err);
void netlink_close(struct nl_sock **socket);

/* Returns a libnl `result` unchanged if it is a success. Otherwise it fills `err` and returns
 * -1. */
int netlink_check(int result, const char *doing, struct error *err);

/* Allocates a message for one of netfilter's subsystems. Returns NULL if memory runs out. */
struct nl_msg *netfilter_message(unsigned subsystem, unsigned type, int flags, uint8_t family,
                                 uint16_t resource);

/* Sends `request`, frees it, and waits for the reply. `each` is called for every message of the
 * reply, and may be NULL. */
int netlink_ask(struct nl_sock *socket, struct nl_msg *request, nl_recvmsg_msg_cb_t each,
                void *context, const char *doing, struct error *err);

/* Finds a nested attribute in a netfilter message. `path` is a list of attribute types that ends in
 * 0. Returns NULL if the attribute is absent. */
struct nlattr *netfilter_find(struct nlmsghdr *message, const int *path);
#define NETFILTER_FIND(message, ...) netfilter_find(message, (const int[]){__VA_ARGS__, 0})

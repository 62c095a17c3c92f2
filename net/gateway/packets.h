/* Reads the kernel's packet log, and writes an egress log event for the traffic that the kernel
 * itself routed or refused. */
#pragma once

#include "net/gateway/gateway.h"

int packets_open(struct gateway *owner, int fd, struct error *err);

/* The guest's resolver. A name that is not allowed is answered here, and goes no further. */
#pragma once

#include "net/gateway/gateway.h"

/* One more TCP client takes the place of the oldest. */
#define DNS_CLIENTS_MAX 16

int dns_open(struct gateway *owner, int udp, int tcp, struct error *err);

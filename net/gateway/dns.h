/* The guest's DNS server. It answers a query for a denied name itself, and never forwards it. */
#pragma once

#include "net/gateway/gateway.h"

/* The most TCP clients at once. A further client replaces the oldest one. */
#define DNS_CLIENTS_MAX 16

int dns_open(struct gateway *owner, int udp, int tcp, struct error *err);

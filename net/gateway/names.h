/* What the spelling of a name says about it. Names are in lower case, with no final dot. */
#pragma once

#include "net/domains.h"
#include "net/gateway/gateway.h"

/* True for any name that a guest may be given. Each guest has the same address. */
bool name_is_a_guests(const char *name);

/* Why a guest may neither ask for the name nor be led to it by a record, or NULL. No rule need
 * allow it. A `port` of 0 asks whether it is closed on all ports. */
const char *name_why_closed(struct gateway *gateway, const char *name, uint16_t port);

/* Why the first closed name in a `struct found`'s aliases is closed, or NULL. */
const char *aliases_why_closed(struct gateway *gateway, const char *aliases, uint16_t port);

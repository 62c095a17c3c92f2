/* The domains that only a private resolver knows. Names are in lower case, with no final dot. */
#pragma once

#include <stdbool.h>

/* True for `domain` itself, and for every name below it. */
bool name_is_within(const char *name, const char *domain);

/* True if only a private resolver could know it: it has one label, or a domain such as "internal".
 */
bool name_is_private(const char *name);

/* True if "*.`domain`" matches names of a private domain, as "*.db.internal" and "*.arpa" do. */
bool subdomains_can_be_private(const char *domain);

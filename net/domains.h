/* Recognizes domains that only a private resolver knows. All names are in lower case and have no
 * trailing dot. */
#pragma once

#include <stdbool.h>

/* Returns true if `name` is `domain` itself or a name below it. */
bool name_is_within(const char *name, const char *domain);

/* Returns true if only a private resolver could know `name`: it has a single label, or is in a
 * domain such as "internal". */
bool name_is_private(const char *name);

/* Returns true if "*.`domain`" can match names in a private domain, as "*.db.internal" and "*.arpa"
 * do. */
bool subdomains_can_be_private(const char *domain);

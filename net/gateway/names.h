/* Checks on a name that need no lookup. All names are in lower case and have no trailing dot. */
#pragma once

#include "net/domains.h"
#include "net/gateway/gateway.h"

/* Returns true if `name` has the form of a guest's host name. All guests have the same address, so
 * it does not matter whose name it is. */
bool name_is_a_guests(const char *name);

/* Returns why a guest may neither look up `name` nor get a record that points to it, or NULL. NULL
 * does not mean that a rule allows the name. A `port` of 0 asks whether the name is closed on all
 * ports. */
const char *name_why_closed(struct gateway *gateway, const char *name, uint16_t port);

/* Returns why the first closed name in `aliases` is closed, or NULL if none is. `aliases` has the
 * format that `struct found` uses. */
const char *aliases_why_closed(struct gateway *gateway, const char *aliases, uint16_t port);

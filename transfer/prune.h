/* Removes what no manifest of a store uses. */
#pragma once

#include "transfer/session.h"

/* `*counts` gets an object that says how much was removed and how much was kept. */
int prune_store(struct session *session, json_t **counts, struct error *err);

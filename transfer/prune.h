/* Removes what no manifest of a store uses. */
#pragma once

#include "sandbox/dayfly.h"
#include "transfer/session.h"

int prune_store(struct session *session, struct dayfly_prune_result *result, struct error *err);

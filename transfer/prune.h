/* Removes what no manifest of a store uses. */
#pragma once

#include "transfer/session.h"

struct prune_result {
    uint64_t objects_removed, bytes_removed, objects_kept;
};

int prune_store(struct session *session, struct prune_result *result, struct error *err);

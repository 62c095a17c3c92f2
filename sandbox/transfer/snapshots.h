/* Snapshots to and from other hosts. */
#pragma once

#include "sandbox/registry.h"
#include "sandbox/snapshot/snapshot.h"
#include "sandbox/transfer/courier.h"

/* One that has arrived in a draft, under no name. The draft goes when this is closed. */
struct visitor {
    struct snapshot snapshot;
    struct sandbox_id place;
    int disks, draft;
};

#define VISITOR_INIT                \
    {                               \
        SNAPSHOT_INIT, {""}, -1, -1 \
    }

int visitor_pull(struct visitor *visitor, const char *url, const struct progress *progress,
                 struct error *err);
void visitor_close(struct visitor *visitor);

/* Pushes a snapshot of the sandbox `source` that need not be stored. All of it but the template's
 * files leaves the store again when the courier is closed, or this process ends. */
int snapshot_lend(const struct snapshot *snapshot, const char *source, const char *url, bool repair,
                  struct courier *courier, struct error *err);

/* Snapshots to and from other hosts. */
#pragma once

#include "sandbox/transfer/client.h"
#include "store/registry.h"
#include "store/snapshot.h"

/* One that has arrived in a draft, under no name. The draft goes when this is closed. */
struct pulled_snapshot {
    struct snapshot snapshot;
    struct sandbox_id place;
    int disks, draft;

    /* The caller may set these before the pull. */
    bool is_trusted; /* it keeps all of its policy and its labels */
    json_t *change;  /* borrowed: what its policy will be amended with */
    struct bundle_key key;
};

#define PULLED_SNAPSHOT_INIT        \
    {                               \
        SNAPSHOT_INIT, {""}, -1, -1 \
    }

int snapshot_pull(struct pulled_snapshot *pulled, const char *url, const struct progress *progress,
                  struct error *err);
void pulled_snapshot_close(struct pulled_snapshot *pulled);

/* For a node of a cluster, whose visitors all come from other nodes. From now on this process lends
 * snapshots under that key, and snapshot_pull takes no others, and trusts them. */
void snapshot_set_loan_key(const struct bundle_key *key);

/* Pushes a snapshot of the sandbox `source` that need not be stored, encrypted and with its whole
 * policy. All of it but the template's files leaves the store again when the client is closed, or
 * this process ends. */
int snapshot_lend(const struct snapshot *snapshot, const char *source, const char *url, bool repair,
                  struct transfer_client *client, struct error *err);

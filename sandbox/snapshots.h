/* The handle behind dayfly_snapshot. */
#pragma once

#include "sandbox/transfer/client.h"
#include "store/named.h"

struct dayfly_snapshot {
    struct snapshot files;
    int64_t paused_for;          /* how long the capture paused the sandbox, in nanoseconds */
    struct draft_folder draft;   /* holds the files of a pulled snapshot */
    struct transfer_client loan; /* keeps a lent snapshot in the remote store */
};

/* clang-format off */
#define OPEN_SNAPSHOT_INIT {SNAPSHOT_INIT, .draft = {-1, -1}, .loan = TRANSFER_CLIENT_INIT}
/* clang-format on */

/* Closes all that the handle holds, without freeing it. */
void open_snapshot_close(dayfly_snapshot *snapshot);

/* Moves a snapshot to the heap for the caller, or closes it if `result` is a failure. */
dayfly_snapshot *snapshot_hand_out(dayfly_snapshot *snapshot, int result);

enum capture_use {
    CAPTURE_TO_READ,
    CAPTURE_TO_START, /* the last layer of memory may still be being written */
};

int snapshot_capture(dayfly_snapshot *snapshot, dayfly_sandbox *sandbox, enum capture_use use,
                     struct error *err);

/* Pulls a snapshot into a draft. `change` is the policy change that the caller will apply
 * afterwards, and may be NULL. */
int snapshot_pull(dayfly_snapshot *snapshot, const char *url, struct transfer_client *client,
                  json_t *change, struct error *err);

/* Opens `part` of a named snapshot, or pulls a snapshot from a URL with snapshot_pull. The pull
 * reports to `progress` if `options` has no callback. */
int snapshot_open(dayfly_snapshot *snapshot, const char *name_or_url, enum stored_part part,
                  const struct dayfly_transfer_options *options, struct progress progress,
                  json_t *change, struct error *err);

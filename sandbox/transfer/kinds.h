/* The operations that differ between moving a snapshot and moving a template. */
#pragma once

#include "sandbox/transfer/upload.h"

struct kind {
    enum bundle_kind number;
    int (*pack)(struct upload *upload, const char *name, const struct progress *progress,
                struct error *err);
    /* Fetches the files, checks them, and stores them durably under `name`. */
    int (*receive)(const struct bundle *bundle, struct transfer_client *client, const char *name,
                   struct error *err);
};

extern const struct kind kind_of_snapshots, kind_of_templates;

/* What differs between moving a snapshot and moving a template. */
#pragma once

#include "sandbox/transfer/upload.h"

struct kind {
    enum parcel_kind number;
    int (*pack)(struct departure *departure, const char *name, const struct progress *progress,
                struct error *err);
    /* Fetches the files, checks them, and stores them durably under `name`. */
    int (*receive)(const struct parcel *parcel, struct courier *courier, const char *name,
                   bool is_trusted, struct error *err);
};

extern const struct kind kind_of_snapshots, kind_of_templates;

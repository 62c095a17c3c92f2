/* The manifests in a store. Snapshots and templates share one set of names. */
#pragma once

#include "transfer/envelope.h"

/* Reads the job's manifest into its parcel. ENOENT if there is none. */
int catalog_read(struct job *job, struct error *err);

/* Reads what the manifest at `key` shows without a key. ENOENT if there is none. */
int catalog_outline(struct job *job, struct key key, struct outline *outline, struct error *err);

/* Fails with EEXIST if the job's name holds a parcel of another kind than `kind`. A manifest that
 * is too damaged to tell counts as none. */
int catalog_check_kind(struct job *job, enum parcel_kind kind, struct error *err);

/* Fails with EEXIST if the job's parcel may not replace what its name holds: one of another kind,
 * or an encrypted one when the job has no key. */
int catalog_check_replacement(struct job *job, struct error *err);

/* When the job's manifest was written, in seconds by the store's clock. 0 if there is none. */
int catalog_find_time(struct job *job, int64_t *written, struct error *err);

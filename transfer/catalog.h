/* The manifests in a store. Snapshots and templates share one set of names. */
#pragma once

#include "transfer/envelope.h"

/* Reads the session's manifest into its bundle. ENOENT if there is none. */
int catalog_read(struct session *session, struct error *err);

/* Reads what the manifest at `key` shows without a key. ENOENT if there is none. */
int catalog_outline(struct session *session, struct key key, struct outline *outline,
                    struct error *err);

/* Fails with EEXIST if the session's name holds a bundle of another kind than `kind`. A manifest
 * that is too damaged to tell counts as none. */
int catalog_check_kind(struct session *session, enum bundle_kind kind, struct error *err);

/* Fails with EEXIST if the session's bundle may not replace what its name holds: one of another
 * kind, or an encrypted one when the session has no key. */
int catalog_check_replacement(struct session *session, struct error *err);

/* Finds when the session's manifest was written, in seconds by the store's clock, or 0 if there is
 * none. */
int catalog_find_time(struct session *session, int64_t *written, struct error *err);

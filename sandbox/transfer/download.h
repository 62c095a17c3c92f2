/* Bringing a bundle's files to this host. A file that is under way lies in HOME_INCOMING under the
 * digest of its index, where a second try finds it. */
#pragma once

#include "sandbox/transfer/client.h"

/* Starts the client, and reads the manifest. ENOENT if the store has none. */
int download_open(struct bundle *bundle, enum bundle_kind kind, struct transfer_client *client,
                  struct error *err);

/* Puts each file into `draft`, as a hard link if this host has it already, and closes the client.
 * Nothing is synced. */
int download_fill(const struct bundle *bundle, struct transfer_client *client, int draft,
                  struct error *err);

int download_sync(const struct bundle *bundle, int draft, struct error *err);

/* Always -1. Makes a check's error that of a bundle which came whole, and is of no use. */
int download_refuse(struct error *err);

/* Downloading a bundle's files. A partial file stays in HOME_INCOMING, named by the digest of its
 * index, so that a retry can resume it. */
#pragma once

#include "sandbox/transfer/client.h"

/* Starts the client, and reads the manifest. Fails with ENOENT if the store has none. */
int download_open(struct bundle *bundle, enum bundle_kind kind, struct transfer_client *client,
                  struct error *err);

/* Puts each file into `draft`, as a hard link if this host has it already, and closes the client.
 * Nothing is synced. */
int download_fill(const struct bundle *bundle, struct transfer_client *client, int draft,
                  struct error *err);

int download_sync(const struct bundle *bundle, int draft, struct error *err);

/* Turns the error of a failed check into EBADMSG, which means that the bundle arrived intact but is
 * unusable. An error about a full disk is left as it is. Returns -1. */
int download_refuse(struct error *err);

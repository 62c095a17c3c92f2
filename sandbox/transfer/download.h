/* Bringing a parcel's files to this host. A file that is under way lies in HOME_INCOMING under the
 * digest of its index, where a second try finds it. */
#pragma once

#include "sandbox/transfer/client.h"
#include "transfer/bundle.h"

/* Starts the courier, and reads the manifest. ENOENT if the store has none. */
int arrival_open(struct parcel *parcel, enum parcel_kind kind, struct courier *courier,
                 struct route route, struct error *err);

/* Puts each file into `draft`, as a hard link if this host has it already, and closes the courier.
 * Nothing is synced. */
int arrival_fill(const struct parcel *parcel, struct courier *courier, int draft,
                 struct error *err);

int arrival_sync(const struct parcel *parcel, int draft, struct error *err);

/* Always -1. Makes a check's error that of a parcel which came whole, and is of no use. */
int arrival_refuse(struct error *err);

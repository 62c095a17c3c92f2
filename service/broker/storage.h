/* The bytes that each key's sandboxes and snapshots take in this host's store.
 *
 * A file counts once for a key, however many of its sandboxes and snapshots share it. What a
 * template provides does not count. The figures are in shared memory, as last measured. */
#pragma once

#include "service/broker/usage_table.h"

/* Maps the figures and measures them. Call it before forking any worker. */
int storage_open(void);

uint64_t storage_used(struct owner owner);
/* Adds bytes that have just been written, until a measurement has seen them. */
void storage_charge(struct owner owner, uint64_t bytes);

/* Measures every sandbox and snapshot on the host, and reports a failure in last_error(). If
 * `disks` is not NULL, it is an object that receives the size of each sandbox's disk, in the form
 * {OWNER: {SANDBOX_ID: BYTES}}. */
int storage_measure(json_t *disks);

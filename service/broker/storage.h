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

/* Looks at every sandbox and snapshot of the host. `disks` may be NULL. Otherwise it is an object,
 * which gets an object for each owner's id: the bytes of each sandbox's disk, by the sandbox's id.
 */
int storage_measure(json_t *disks);

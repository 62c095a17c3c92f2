/* The store's free space: the reserve that is held back, and the mark on a sandbox whose writes are
 * blocked by a full disk. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define DISK_RESERVE_VARIABLE "DAYFLY_DISK_RESERVE_MIB"
/* How often a long wait for the guest checks whether a full disk is blocking its writes. */
#define DISK_FULL_CHECK_MS 1000

/* Finds the reserve of the file system that holds the folder `disks`, in bytes. Unless the variable
 * sets it, it is a tenth of that file system, and at most 2 GiB. */
int disk_reserve_find(int disks, uint64_t *reserve, struct error *err);

/* Fails with ENOSPC if the file system that holds `disks` has less than `reserve` bytes free. */
int disk_reserve_check(int disks, uint64_t reserve, struct error *err);

/* The mark is a lock on the sandbox's folder, because a lock needs no disk space. The keeper sets
 * it, and it disappears when the keeper exits. */
void disk_full_set_mark(int folder, bool full);
bool disk_full_is_marked(int folder);

/* Fails with ENOSPC if the folder is marked. */
int disk_full_check(int folder, struct error *err);

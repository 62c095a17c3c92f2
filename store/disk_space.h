/* The free space of the store: the reserve that is held back, and the mark of a sandbox whose
 * writes wait for room. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define DISK_RESERVE_VARIABLE "DAYFLY_DISK_RESERVE_MIB"
/* How often a long wait for the guest looks whether its writes wait for room. */
#define DISK_FULL_CHECK_MS 1000

/* Finds the reserve of the file system that holds the folder `disks`, in bytes. Unless the variable
 * sets it, it is a tenth of that file system, and at most 2 GiB. */
int disk_reserve_find(int disks, uint64_t *reserve, struct error *err);

/* Fails with ENOSPC if less than `reserve` bytes are free there. */
int disk_reserve_check(int disks, uint64_t reserve, struct error *err);

/* The mark is a lock on the sandbox's folder, because a lock needs no room on the disk. The keeper
 * sets it, and it goes with the keeper. */
void disk_full_set_mark(int folder, bool full);
bool disk_full_is_marked(int folder);

/* Fails with ENOSPC if the folder is marked. */
int disk_full_check(int folder, struct error *err);

/* A keeper holds its layers as descriptors, and most have no name. But Linux cannot name a file
 * again once it has lost its last name, as the layers of a removed snapshot do. So a sandbox that
 * comes from the store, or goes into it, keeps hard links in a locked folder of HOME_DISKS. */
#pragma once

#include "keeper/keeper.h"

/* Makes the folder, unless it is there, and links each file that has a name. */
int links_refresh(struct keeper *keeper, struct error *err);
/* Calls links_refresh unless the folder is there. */
int links_open(struct keeper *keeper, struct error *err);

/* Makes sure that the file `*fd` can be linked into the store. If it has already lost its last
 * name, or is on another file system, `*fd` becomes a copy, which is made only once. */
int links_secure(int links, int *fd, struct error *err);
int links_secure_stacks(int links, struct snapshot *snapshot, struct error *err);

/* Gives a top a link, so that it can go into the store more than once. */
int links_add_top(struct keeper *keeper, int top, struct error *err);

/* Removes the links of layers that have been flattened. Call it before making the next top or
 * layer, which could get the inode that one of those links is named for. */
void links_prune(struct keeper *keeper);

void links_close(struct keeper *keeper);

/* A sandbox's checkpoints are stored snapshots in a folder of its own, which lasts as long as the
 * sandbox does. Each is named for the millisecond in which it was taken. */
#pragma once

#include "store/stored.h"

/* A new checkpoint pushes out the oldest once there are this many. */
#define CHECKPOINTS_MAX 100
/* The snapshot that the sandbox started from. A hibernation stores it in the same folder. */
#define CHECKPOINT_ORIGIN "origin"

struct checkpoint_name {
    char text[16];
};

/* Opens the sandbox's folder, and creates it if it is missing. */
int checkpoints_make_folder(const char *id, struct error *err);

bool checkpoint_name_is_valid(const char *name);

/* Lists the checkpoints, oldest first. */
int checkpoints_list(struct home_listing *listing, int folder, struct error *err);

/* Returns a name that sorts after all in the folder. */
struct checkpoint_name checkpoints_next_name(int folder);

/* Removes the oldest checkpoints, as far as they exceed the limit. */
void checkpoints_prune(int disks, int folder);

/* Opens a checkpoint, or the origin. Fails with ENOENT if there is none. */
int checkpoint_open(struct snapshot *snapshot, const char *id, const char *name, struct error *err);

/* Removes the folder of a sandbox that has ended. */
void checkpoints_discard(const char *id);

/* Removes the folders that sandboxes left behind when their host went down. */
void checkpoints_sweep(void);

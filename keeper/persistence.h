/* Keeps a persistent sandbox's folder in the store up to date, so that the sandbox can be booted
 * again whenever this keeper, its VMM or the host dies. See store/persistent.h. */
#pragma once

#include "keeper/keeper.h"

/* Makes the sandbox persistent or disposable. */
int persistence_set(struct keeper *keeper, bool persistent, struct error *err);

/* The functions below do nothing for a disposable sandbox. */

/* Updates the folder. Call it after the policy or the disk's layers have changed. After a failure,
 * each checkpoint tries again. */
int persistence_save(struct keeper *keeper, struct error *err);

/* Replaces the folder with one for the keeper's new VMM and its disk. If this fails, the old folder
 * is still there. */
int persistence_replace(struct keeper *keeper, struct error *err);

/* Adds the new top `top` to the folder, and hands the VMM its map as "fd:map". Call it before the
 * VMM switches to that top. `*map` gets the map, for persistence_finish_push. */
int persistence_begin_push(struct keeper *keeper, int top, int *map, struct error *err);

/* Marks the old top as a finished layer, and takes ownership of `*map`. Call it once the old top is
 * the last of the frozen layers, and before anyone else gets that layer. */
int persistence_finish_push(struct keeper *keeper, int *map, struct error *err);

/* Removes the folder, for a sandbox that has been killed or hibernated. */
int persistence_discard(struct keeper *keeper, struct error *err);

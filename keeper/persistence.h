/* Keeps a persistent sandbox's folder in the store up to date, so that the sandbox can be booted
 * again whenever this keeper, its VMM or the host dies. See snapshot/persistent.h. */
#pragma once

#include "keeper/keeper.h"

/* Makes the sandbox persistent or disposable. */
int persistence_set(struct keeper *keeper, bool persistent, struct error *err);

/* Each of the rest does nothing for a disposable sandbox. */

/* Call it after the policy or the disk's layers have changed. After a failure, each checkpoint
 * tries again. */
int persistence_save(struct keeper *keeper, struct error *err);

/* Call it before the VMM moves on to the top `top`. It stores that top too, and hands the VMM its
 * map as "fd:map". `*map` is then the map, for persistence_finish_push. */
int persistence_begin_push(struct keeper *keeper, int top, int *map, struct error *err);

/* Call it once the old top is the last of the frozen layers, and before anyone else gets that
 * layer. It takes `*map` over. */
int persistence_finish_push(struct keeper *keeper, int *map, struct error *err);

/* Removes the folder, for a sandbox that has been killed or hibernated. */
int persistence_discard(struct keeper *keeper, struct error *err);

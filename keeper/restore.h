/* Puts a snapshot in the place of the running guest.
 *
 * The old VMM is paused while a second one restores the snapshot, with no network and a socket that
 * no caller knows. Only once that guest has answered, and a persistent sandbox's folder has been
 * replaced, does the keeper end the old VMM. Any failure before then resumes it. All of this
 * happens within one request, so it completes even if the caller dies. */
#pragma once

#include "keeper/keeper.h"

/* Takes ownership of the snapshot's files. Fails with EINPROGRESS if the caller should try again.
 */
int restore_in_place(struct keeper *keeper, struct snapshot *snapshot, struct error *err);

/* Waits until the VMM that was last replaced has exited. */
void restore_reap(struct keeper *keeper);

/* Starts the keeper's VMM in its jail, calls its API, and reaps it. */
#pragma once

#include "keeper/keeper.h"

#define VMM_DRIVE "root"

/* Starts the VMM's process. The keeper can do other work while that loads. `vsock` is the name of
 * its socket in the sandbox's folder. */
int vmm_spawn(struct keeper *keeper, const char *vsock, struct error *err);

/* Has the sandbox end when the keeper's current VMM exits. */
int vmm_watch_exit(struct keeper *keeper, struct error *err);

/* Boots or restores the guest, and returns once it runs. */
int vmm_start(struct keeper *keeper, struct error *err);

/* In the functions below, the sandbox ends if the VMM does not answer in time, or if the TTL runs
 * out during the wait. */

/* Makes one call to the API, and releases `body`. */
int vmm_put(struct keeper *keeper, const char *route, json_t *body, struct error *err);

/* Sends the VMM a copy of the descriptor, which later calls can name by the path "fd:NAME". */
int vmm_hand(struct keeper *keeper, const char *name, int fd, struct error *err);

/* Hands the VMM a new file to write, and returns a descriptor to read it by. */
int vmm_hand_new_file(struct keeper *keeper, const char *name, struct error *err);

/* Pauses or resumes the guest without telling callers. `state` is "Paused" or "Resumed". */
int vmm_set_state(struct keeper *keeper, const char *state, struct error *err);

/* Pauses or resumes the guest, and updates the mark that tells callers. */
int vmm_set_paused(struct keeper *keeper, bool paused, struct error *err);

/* Pauses the guest, and saves it into two empty files: the state and the memory. */
int vmm_save(struct keeper *keeper, const struct fd_list *files, struct error *err);

/* Reaps a VMM that has exited, and ends the sandbox with the reason. */
void vmm_reap(struct keeper *keeper);

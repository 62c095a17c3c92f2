/* The keeper's VMM, from its jail to its end. */
#pragma once

#include "keeper/keeper.h"

#define VMM_DRIVE "root"

/* Returns once the guest runs. */
int vmm_start(struct keeper *keeper, struct error *err);

/* In each of these, a VMM that does not answer in time ends the sandbox, and so does the TTL. */

/* Makes one call to the API. Takes `body` over. */
int vmm_put(struct keeper *keeper, const char *route, json_t *body, struct error *err);

/* Sends a copy of the descriptor, which is then the path "fd:NAME". */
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

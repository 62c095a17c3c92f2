/* What one keeper does about a shortage of memory on the host. It takes its turn at the watch (see
 * memory_watch.h), retires its sandbox when that is the victim, and slows a guest that goes on
 * growing while another is leaving. It also sets the order in which the OOM killer would act. */
#pragma once

#include "keeper/keeper.h"

/* Schedules the keeper's first turn at the watch, so that no other work delays the create. Fails if
 * the operator's cap cannot be read. `cpu_percent` is the sandbox's usual quota. */
int pressure_open(struct keeper *keeper, uint64_t cpu_percent, struct error *err);

/* Returns the oom_score_adj for the VMM, which depends on whether the sandbox is persistent. */
int pressure_oom_score(const struct keeper *keeper);

/* Updates the running VMM's oom_score_adj. Call it when the sandbox becomes persistent or
 * disposable. */
void pressure_update_oom_score(const struct keeper *keeper);

/* Gives a slowed sandbox its usual CPU quota back. Call it before waiting for the VMM to do
 * something long, such as to exit. */
void pressure_unthrottle(void);

/* Call it when a restore has replaced the VMM. */
void pressure_note_new_vmm(struct keeper *keeper);

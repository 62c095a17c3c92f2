/* The sandbox's cgroup and users, which its VMM and its gateway are jailed in. */
#pragma once

#include "keeper/keeper.h"

enum jailed_program {
    JAILED_VMM,
    JAILED_GATEWAY,
};

/* Makes the cgroup, with limits that follow from the sandbox's size. */
int confinement_open(struct keeper *keeper, struct error *err);

/* While a shadow of memory lives, each page that the guest writes is there twice. */
int confinement_allow_shadow(struct keeper *keeper, bool allowed, struct error *err);

/* Fills in the user, the cgroup and the limit on tasks, and starts the jail. */
int confinement_spawn(struct keeper *keeper, enum jailed_program program, struct jail *jail,
                      struct jailed_process *process, struct error *err);

/* Waits for it, and returns its wait status. Its pid is then 0. */
int jailed_process_reap(struct jailed_process *process);

/* Kills and reaps it, if there is one. */
void jailed_process_kill(struct jailed_process *process);

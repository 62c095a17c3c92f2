/* The sandbox's cgroup and users, which its VMM, its gateway and its interceptor are jailed in. */
#pragma once

#include "keeper/keeper.h"

enum jailed_program {
    JAILED_VMM,
    JAILED_GATEWAY,
    JAILED_INTERCEPTOR = 4, /* each has a range of uids, and the two before are the service's */
};

/* Makes the cgroup, with limits that follow from the sandbox's size. */
int confinement_open(struct keeper *keeper, struct error *err);

/* Raises the cgroup's memory limit for a shadow process, or lowers it again. While that process
 * lives, each page that the guest writes exists twice. */
int confinement_allow_shadow(struct keeper *keeper, bool allowed, struct error *err);

/* Fills in the user, the cgroup and the limit on tasks, and starts the jail. */
int confinement_spawn(struct keeper *keeper, enum jailed_program program, struct jail *jail,
                      struct jailed_process *process, struct error *err);

/* Waits for the process to exit, sets its pid to 0, and returns its wait status. */
int jailed_process_reap(struct jailed_process *process);

/* Kills and reaps the process, if it is running. */
void jailed_process_kill(struct jailed_process *process);

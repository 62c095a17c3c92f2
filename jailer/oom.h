/* The order in which the kernel's OOM killer takes Dayfly's processes, as their oom_score_adj. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define OOM_SCORE_FIRST 1000
#define OOM_SCORE_USUAL 0
/* At -1000 the kernel could not end a keeper or a service that itself leaks. */
#define OOM_SCORE_LAST (-900)

/* A pid of 0 stands for the calling process. */
int oom_set_score(pid_t pid, int score, struct error *err);

/* Gives the calling process OOM_SCORE_LAST, unless its score is lower already. Children inherit
 * it. Without CAP_SYS_RESOURCE the kernel refuses, and the score stays as it is. */
void oom_protect_self(void);

/* The oom_score_adj values that set the order in which the kernel's OOM killer picks Dayfly's
 * processes. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define OOM_SCORE_FIRST 1000
#define OOM_SCORE_USUAL 0
/* This is not -1000, because the kernel could then not kill a keeper or a service that leaks memory
 * itself. */
#define OOM_SCORE_LAST (-900)

/* Sets a process's oom_score_adj. A `pid` of 0 means the calling process. */
int oom_set_score(pid_t pid, int score, struct error *err);

/* Gives the calling process OOM_SCORE_LAST, unless its score is lower already. Children inherit
 * it. Without CAP_SYS_RESOURCE the kernel refuses, and the score stays as it is. */
void oom_protect_self(void);

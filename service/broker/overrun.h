/* Keeps a key that is over its storage quota from filling the host.
 *
 * From then on, each of its sandboxes may grow by a small allowance. One that grows by more has
 * overrun, and is paused, which loses nothing. It resumes by itself once the key is within its
 * quota.
 *
 * The owner must still be able to fetch and delete files. So the largest of the sandboxes that
 * overran can always be resumed or woken, with a new allowance. However often that is done, only
 * that one sandbox grows, and the size of its disk bounds it. */
#pragma once

#include "service/broker/call.h"

/* Measures the store periodically, and pauses and resumes sandboxes. It runs in its own process. */
_Noreturn void overrun_watch(void);

enum overrun_need {
    OVERRUN_USE,   /* the call needs the sandbox to be running already */
    OVERRUN_START, /* the call resumes or wakes the sandbox */
};

/* Fails with FAULT_QUOTA if the call's sandbox has overrun and may not run. */
int overrun_admit(struct call *call, enum overrun_need need);

/* Records that the owner has paused the sandbox too, so that it does not resume by itself. */
void overrun_leave_paused(const char *id);

/* Tells whether the guest's kernel killed a command for lack of memory. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "guest/protocol.h"

/* Returns true if the command that had this pid, and began at `started`, ended in that way. That
 * includes a shell, sudo or timeout, which pass on the end of a child that was killed so. */
bool oom_explains(struct exit exit, pid_t pid, int64_t started);

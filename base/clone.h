/* Starts a child that shares its parent's memory, which saves copying the page tables and the page
 * faults that would follow. */
#pragma once

#include <linux/sched.h>
#include <sys/types.h>

/* Calls clone3 with CLONE_VM added to the flags, and runs `run` in the child, on the stack that
 * `arguments` names. `run` must not return. Returns the child's pid, or -1 with errno set. */
pid_t clone_sharing_memory(struct clone_args arguments, void (*run)(void *), void *context);

/* Calls clone3 with CLONE_VM added to the flags, and returns 0 in the child. The parent, which must
 * be single-threaded, exits at once with status 0. Returns -1 with errno set if there is no child.
 */
int clone_and_exit(struct clone_args arguments);

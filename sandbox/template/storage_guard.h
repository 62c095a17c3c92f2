/* Kills a sandbox whose disk grows too much on the host. A thread measures it once a second. */
#pragma once

#include <pthread.h>

#include "sandbox/sandbox.h"

struct storage_guard {
    int stop; /* an eventfd; or -1 while there is no thread */
    pthread_t thread;
    dayfly_sandbox *sandbox;
    uint64_t bytes_at_start, growth_max;
    atomic_bool has_killed;
};

/* clang-format off */
#define STORAGE_GUARD_INIT {.stop = -1}
/* clang-format on */

/* If `growth_max` is UINT64_MAX, this starts no thread. */
int storage_guard_start(struct storage_guard *guard, dayfly_sandbox *sandbox, uint64_t growth_max,
                        struct error *err);
void storage_guard_stop(struct storage_guard *guard);

/* Returns how many bytes the disk has grown by, or 0 if the keeper does not say. */
uint64_t storage_guard_measure(const struct storage_guard *guard);

/* Memory that the broker shares with all its children, and a lock for it. */
#pragma once

#include <pthread.h>

#include "base/error.h"

/* Maps zeroed shared memory, and initializes a pthread_mutex_t at its start. Returns NULL on
 * failure. */
void *shared_create(size_t size, struct error *err);

/* Takes the lock, even if its holder has died. A holder may be killed at any time, so the data that
 * the lock guards must be consistent after every write. */
pthread_mutex_t *shared_lock(pthread_mutex_t *lock);

static inline void shared_unlock(pthread_mutex_t **lock)
{
    pthread_mutex_unlock(*lock);
}

/* Holds the lock to the end of the scope. */
#define LOCKED(lock) AUTO(shared_unlock) pthread_mutex_t *held = shared_lock(lock)

/* The disk of the sandbox that last built a Dockerfile under a template's name. It is a stored
 * snapshot without its memory, in a folder of HOME_BUILD_CACHES that has the template's name. Only
 * the holder of the template's lock uses it. */
#pragma once

#include "store/stored.h"

#define BUILD_CACHE "cache"
#define BUILD_CACHE_DRAFT "cache.new"

/* Opens the disk, and leaves the snapshot without a policy. Fails if there is none that was stored
 * at or after the time `since`. */
int build_cache_open(struct snapshot *snapshot, const char *name, uint64_t since,
                     struct error *err);

/* Returns the folder in which a keeper can store a snapshot as BUILD_CACHE_DRAFT. */
int build_cache_begin(const char *name, struct error *err);
/* Drops that snapshot's memory, and makes the rest the cache. */
int build_cache_publish(int folder, struct error *err);

/* Returns true if there was a cache to remove. */
bool build_cache_remove(const char *name);
/* Removes the caches that have been unused for UNUSED_SECONDS_MAX. */
void build_cache_prune(void);

#include "store/build_cache.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "store/sizes.h"

int build_cache_open(struct snapshot *snapshot, const char *name, uint64_t since, struct error *err)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    AUTO_CLOSE int folder = home_find_entry(HOME_BUILD_CACHES, name);
    AUTO_CLOSE int cache = folder_open(folder, BUILD_CACHE);

    TRY(manifest_read(&manifest, cache, err));
    if (manifest.taken < since)
        return error_set(err, ESTALE, "the cache is older than its builder");
    futimens(folder, NULL);
    TRY(stored_open(snapshot, &manifest, cache, BUILD_CACHE, STORED_DISK, err));
    json_decref(snapshot->policy);
    snapshot->policy = NULL;
    snapshot->quota_spent = 0;
    return 0;
}

int build_cache_begin(const char *name, struct error *err)
{
    AUTO_CLOSE int caches = home_open(HOME_BUILD_CACHES, err);
    TRY(caches);
    AUTO_CLOSE int folder = folder_make(caches, name, 0700, err);
    TRY(folder);

    TRY(folder_remove(folder, BUILD_CACHE_DRAFT, err));
    return fd_take(&folder);
}

int build_cache_publish(int folder, struct error *err)
{
    AUTO(folder_close) DIR *listing = folder_list(folder, BUILD_CACHE_DRAFT);

    for (const char *name; listing && (name = folder_next(listing));) {
        if (text_after(name, "memory") || text_after(name, "state"))
            TRY(folder_remove(dirfd(listing), name, err));
    }
    return store_publish(folder, BUILD_CACHE_DRAFT, BUILD_CACHE, err);
}

bool build_cache_remove(const char *name)
{
    AUTO_CLOSE int caches = home_find(HOME_BUILD_CACHES);

    return folder_has(caches, name) && folder_remove(caches, name, &(struct error){0}) == 0;
}

void build_cache_prune(void)
{
    AUTO_CLOSE int caches = home_find(HOME_BUILD_CACHES);
    AUTO(folder_close) DIR *listing = folder_list(caches, ".");
    struct stat info;

    for (const char *name; listing && (name = folder_next(listing));) {
        if (fstatat(caches, name, &info, 0) == 0 &&
            info.st_mtime < (time_t)clock_date() - UNUSED_SECONDS_MAX)
            folder_remove(caches, name, &(struct error){0});
    }
}

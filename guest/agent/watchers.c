#include "guest/agent/watchers.h"

#include <errno.h>
#include <pthread.h>

#include "base/clock.h"
#include "guest/agent/watch.h"

/* Linux gives root 128 inotify instances, and the guest's own programs need some. */
#define WATCHERS_MAX 64

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* An id is the time of the opening, so that it is not used again after a cold boot. */
static struct kept {
    uint64_t id; /* 0 for a free place */
    struct watcher *watcher;
} table[WATCHERS_MAX];

static bool take_lock(void)
{
    return pthread_mutex_lock(&lock) == 0;
}

static void release_lock(const bool *held)
{
    (void)held;
    pthread_mutex_unlock(&lock);
}

#define TABLE_LOCKED AUTO(release_lock) bool held = take_lock()

static struct kept *find(uint64_t id)
{
    for (struct kept *kept = table; kept < table + WATCHERS_MAX; kept++) {
        if (kept->id == id)
            return kept;
    }
    return NULL;
}

static int open_kept(struct channel *channel, const char *path, bool is_recursive,
                     struct error *err)
{
    TABLE_LOCKED;
    struct kept *kept = find(0);
    uint64_t id = (uint64_t)(clock_ns(CLOCK_REALTIME) / NS_PER_US);

    if (!kept)
        return error_set(err, EDQUOT, "a sandbox has at most %d watchers; stop one", WATCHERS_MAX);
    if (!(kept->watcher = watcher_open(path, is_recursive, err)))
        return -1;
    while (find(id))
        id++;
    kept->id = id;
    return channel_send(channel, FRAME_DATA, &id, sizeof id, NULL, 0, err);
}

int watchers_open(struct channel *channel, const char *path, struct error *err)
{
    return open_kept(channel, path, false, err);
}

int watchers_open_tree(struct channel *channel, const char *path, struct error *err)
{
    return open_kept(channel, path, true, err);
}

static struct kept *find_named(struct frame *request, struct error *err)
{
    uint64_t id;

    if (frame_take(request, &id, sizeof id, err) < 0)
        return NULL;

    struct kept *kept = id ? find(id) : NULL;
    if (!kept)
        error_record(err, ENOENT, "there is no such watcher");
    return kept;
}

int watchers_read(struct channel *channel, struct frame *request, struct error *err)
{
    TABLE_LOCKED;
    const struct kept *kept = find_named(request, err);

    return !kept || watcher_report(kept->watcher, channel, err) < 0 ? -1 : 0;
}

int watchers_close(struct channel *channel, struct frame *request, struct error *err)
{
    TABLE_LOCKED;
    struct kept *kept = find_named(request, err);

    (void)channel;
    if (!kept)
        return -1;
    watcher_close(&kept->watcher);
    kept->id = 0;
    return 0;
}

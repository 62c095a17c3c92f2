#include "sandbox/template/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "store/build_cache.h"
#include "store/huge_cache.h"
#include "store/sizes.h"

/* How long a sweep waits for the programs of a killed build to exit. */
#define ORPHAN_TIMEOUT_MS 10000
#define ORPHAN_POLL_US 10000

static void name_files(struct template_lock *lock, const char *name)
{
    text_copy(lock->name, sizeof lock->name, name);
    text_format(lock->file, sizeof lock->file, ".%s.lock", name);
    text_format(lock->draft, sizeof lock->draft, ".%s.new", name);
}

static int open_file(const struct template_lock *lock)
{
    return openat(lock->store, lock->file, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

/* The holder removes the lock file before it unlocks, so a waiter may have locked a deleted
 * file. */
static bool is_current(int fd)
{
    struct stat info;

    return fstat(fd, &info) == 0 && info.st_nlink > 0;
}

static bool has_owner(int fd)
{
    struct flock mark = {.l_type = F_WRLCK};

    return fcntl(fd, F_OFD_GETLK, &mark) < 0 || mark.l_type != F_UNLCK;
}

static int discard_drafts(const struct template_lock *lock, struct error *err)
{
    AUTO_CLOSE int folder = folder_open(lock->store, lock->name);

    if (folder >= 0)
        TRY(folder_remove(folder, TEMPLATE_BAKE_DRAFT, err));
    return folder_remove(lock->store, lock->draft, err);
}

int template_finish_draft(const struct template_lock *lock, int filled, struct error *err)
{
    int result = filled < 0 ? -1 : store_publish(lock->store, lock->draft, lock->name, err);

    discard_drafts(lock, &(struct error){0});
    if (result == 0)
        huge_cache_remove(lock->name);
    return result;
}

static void sweep_one(int store, const char *name)
{
    struct template_lock lock = {.store = store};
    int64_t deadline = deadline_in_ms(ORPHAN_TIMEOUT_MS);

    name_files(&lock, name);

    AUTO_CLOSE int fd = open_file(&lock);
    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (has_owner(fd) || clock_now() > deadline)
            return;
        usleep(ORPHAN_POLL_US);
    }
    if (is_current(fd)) {
        discard_drafts(&lock, &(struct error){0});
        unlinkat(store, lock.file, 0);
    }
}

void template_sweep(int store)
{
    AUTO(folder_close) DIR *listing = folder_list(store, ".");

    for (const char *entry; listing && (entry = folder_next(listing));) {
        const char *ending = strrchr(entry, '.');
        char name[TEMPLATE_NAME_MAX + 1];

        if (entry[0] == '.' && ending > entry &&
            (strcmp(ending, ".lock") == 0 || strcmp(ending, ".new") == 0) &&
            text_format(name, sizeof name, "%.*s", (int)(ending - entry - 1), entry + 1) &&
            template_check_name(name, &(struct error){0}) == 0)
            sweep_one(store, name);
        else if (entry[0] != '.')
            sizes_prune(store, entry);
    }
    build_cache_prune();
}

static int acquire(struct template_lock *lock, const struct progress *progress)
{
    for (bool told = false; lock->fd < 0;) {
        AUTO_CLOSE int fd = open_file(lock);

        TRY(fd);
        if (flock(fd, LOCK_EX | LOCK_NB) < 0 && !told) {
            progress_say(progress, "waiting for another command's work on template \"%s\"",
                         lock->name);
            told = true;
        }
        TRY(TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)));
        if (is_current(fd))
            lock->fd = fd_take(&fd);
    }
    TRY(lock->owner = open_file(lock));
    return fcntl(lock->owner, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK});
}

int template_lock(struct template_lock *lock, const char *name, const struct progress *progress,
                  struct error *err)
{
    TRY(template_check_name(name, err));
    TRY(lock->store = home_open(HOME_TEMPLATES, err));
    template_sweep(lock->store);
    name_files(lock, name);
    if (acquire(lock, progress) < 0)
        return error_errno(err, "cannot lock template \"%s\"", name);
    return discard_drafts(lock, err);
}

void template_unlock(struct template_lock *lock)
{
    if (lock->fd >= 0)
        unlinkat(lock->store, lock->file, 0);
    fd_close(&lock->fd);
    fd_close(&lock->owner);
    fd_close(&lock->store);
}

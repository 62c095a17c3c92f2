#include "store/dormant.h"

#include <errno.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/text.h"
#include "store/checkpoints.h"
#include "store/ended.h"
#include "store/persistent.h"

static enum home_folder store_of(enum dormancy dormancy)
{
    return dormancy == DORMANT_HIBERNATED ? HOME_HIBERNATED : HOME_PERSISTENT;
}

/* Looks for the hibernated form both before and after the stopped one, so that a concurrent change
 * of form in either direction cannot hide the sandbox. A hibernated folder without a manifest was
 * being removed, so a stopped form takes precedence over it. */
static int find(const char *id, enum dormancy *dormancy)
{
    static const enum dormancy order[] = {DORMANT_HIBERNATED, DORMANT_STOPPED, DORMANT_HIBERNATED};

    for (size_t i = 0; i < ARRAY_LEN(order); i++) {
        AUTO_CLOSE int folder = home_find_entry(store_of(*dormancy = order[i]), id);

        if (folder >= 0 && (i > 0 || folder_has(folder, STORED_MANIFEST)))
            return fd_take(&folder);
    }
    *dormancy = NOT_DORMANT;
    return -1;
}

enum dormancy dormant_check(const char *id)
{
    enum dormancy dormancy;
    AUTO_CLOSE int folder = find(id, &dormancy);

    return dormancy;
}

int dormant_find(const char *id)
{
    return find(id, &(enum dormancy){0});
}

static int read_manifest(struct manifest *manifest, int folder, enum dormancy dormancy,
                         struct error *err)
{
    if ((dormancy == DORMANT_HIBERNATED ? manifest_read(manifest, folder, err)
                                        : persistent_read_manifest(manifest, folder, err)) == 0)
        return 0;
    err->code = err->code == ENOENT ? EBADMSG : err->code;
    return -1;
}

/* The manifest is synced and the record is not, so the manifest's values take precedence, and a
 * power cut can leave no record at all. If the manifest is damaged, this fails but fills in what it
 * can. */
static int describe(struct record *record, const char *id, int folder, enum dormancy dormancy,
                    struct error *err)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    bool hibernated = dormancy == DORMANT_HIBERNATED;

    if (!record_read(record, folder)) {
        record->document = json_object();
        record->spec = (struct sandbox_spec){"?"};
        record->cause = hibernated ? NULL : CAUSE_HOST_DOWN;
    }
    record->id = id;
    if (read_manifest(&manifest, folder, dormancy, err) < 0) {
        err->code = EBADMSG;
        return -1;
    }
    /* The record's document holds a reference, so that the labels outlive the manifest. */
    json_object_set(record->document, "labels", manifest.spec.labels);
    record->spec = manifest.spec;
    record->state = hibernated ? "hibernated" : "stopped";
    record->created = manifest.created;
    record->ttl_left_ms = manifest.ttl_ms ?: RECORD_ABSENT;
    record->cold_boots = hibernated ? record->cold_boots : manifest.cold_boots;
    record->disk_used_bytes =
        hibernated ? manifest.layer_bytes : persistent_measure(&manifest, folder);
    return 0;
}

static bool is_present(const char *id, int folder)
{
    AUTO_CLOSE int present = dormant_find(id);

    return file_is_same(folder, present);
}

/* If the folder was being removed while it was read, the sandbox is gone and not damaged. */
static int explain_failure(const char *id, int folder, struct error *err)
{
    if (!is_present(id, folder))
        error_record(err, ENOENT, "the sandbox has just been woken or killed");
    return -1;
}

int dormant_describe(struct record *record, const char *id, struct error *err)
{
    enum dormancy dormancy;
    AUTO_CLOSE int folder = find(id, &dormancy);

    if (folder >= 0 && describe(record, id, folder, dormancy, err) == 0)
        return 0;
    record_free(record);
    return explain_failure(id, folder, err);
}

int dormant_read_manifest(struct manifest *manifest, const char *id, struct error *err)
{
    enum dormancy dormancy;
    AUTO_CLOSE int folder = find(id, &dormancy);

    if (folder >= 0 && read_manifest(manifest, folder, dormancy, err) == 0)
        return 0;
    err->code = EBADMSG;
    return explain_failure(id, folder, err);
}

bool dormant_try_lock(struct dormant_lock *lock, const char *id)
{
    lock->folder = find(id, &lock->dormancy);
    if (lock->folder >= 0 && flock(lock->folder, LOCK_EX | LOCK_NB) == 0 &&
        is_present(id, lock->folder))
        return true;
    dormant_unlock(lock);
    return false;
}

void dormant_unlock(struct dormant_lock *lock)
{
    fd_close(&lock->folder);
}

int dormant_open(struct snapshot *snapshot, struct manifest *manifest,
                 const struct dormant_lock *lock, const char *id, bool cold, struct error *err)
{
    char path[PATH_MAX];

    home_path(store_of(lock->dormancy), path);
    text_append(path, sizeof path, "/%s", id);
    if (read_manifest(manifest, lock->folder, lock->dormancy, err) < 0)
        return error_wrap(err, "%s", path);
    if (lock->dormancy == DORMANT_STOPPED)
        return persistent_recover(snapshot, manifest, lock->folder, path, err);
    return stored_open(snapshot, manifest, lock->folder, path, cold ? STORED_DISK : STORED_WHOLE,
                       err);
}

/* The record is written last, because on a full disk only the removal makes room for it. The older,
 * stopped form is removed first, so that a crash cannot bring it back. */
int dormant_discard(const struct dormant_lock *lock, const char *id, struct error *err)
{
    AUTO(record_free) struct record record = {0};
    struct console_tail console = ended_read_console(lock->folder);

    describe(&record, id, lock->folder, lock->dormancy, err);
    TRY(stored_discard(HOME_PERSISTENT, id, err));
    TRY(stored_discard(HOME_HIBERNATED, id, err));
    checkpoints_discard(id);
    record_set_cause(&record, "it was killed");
    ended_add(record, console.text);
    return 0;
}

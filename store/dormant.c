#include "store/dormant.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/text.h"
#include "store/ended.h"
#include "store/persistent.h"
#include "store/record.h"

static enum home_folder store_of(enum dormancy dormancy)
{
    return dormancy == DORMANT_HIBERNATED ? HOME_HIBERNATED : HOME_PERSISTENT;
}

/* It looks for the hibernated form twice, so that a change of form in either direction cannot hide
 * the sandbox. One that has lost its manifest was being removed, and gives way to the other. */
static int find(const char *id, enum dormancy *dormancy)
{
    static const enum dormancy order[] = {DORMANT_HIBERNATED, DORMANT_STOPPED, DORMANT_HIBERNATED};

    for (size_t i = 0; i < ARRAY_LEN(order); i++) {
        AUTO_CLOSE int folder = home_find_entry(store_of(*dormancy = order[i]), id);

        if (folder >= 0 && (i > 0 || faccessat(folder, STORED_MANIFEST, F_OK, 0) == 0))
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

/* The manifest is synced and the record is not, so the manifest has the last word, and a power cut
 * can leave no record at all. */
static json_t *describe(const char *id, int folder, enum dormancy dormancy, struct error *err)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    bool hibernated = dormancy == DORMANT_HIBERNATED;

    if (read_manifest(&manifest, folder, dormancy, err) < 0) {
        err->code = EBADMSG;
        return NULL;
    }

    json_t *answer = record_read(folder)
                         ?: json_pack("{si ss*}", "version", RECORD_VERSION, "cause",
                                      hibernated ? NULL : CAUSE_HOST_DOWN);
    uint64_t bytes = hibernated ? manifest.layer_bytes : persistent_measure(&manifest, folder);
    json_object_update_new(
        answer,
        json_pack("{ss ss ss sO sI sI sI sI sI}", "id", id, "state",
                  hibernated ? "hibernated" : "stopped", "template", manifest.template_name,
                  "labels", manifest.labels, "created", (json_int_t)manifest.created, "cpus",
                  (json_int_t)manifest.cpus, "memory_mib", (json_int_t)manifest.memory_mib,
                  "disk_mib", (json_int_t)manifest.disk_mib, "disk_used_bytes", (json_int_t)bytes));
    if (!hibernated)
        json_object_set_new(answer, "cold_boots", json_integer((json_int_t)manifest.cold_boots));
    if (manifest.ttl_ms)
        json_object_set_new(answer, "ttl_left_ms", json_integer((json_int_t)manifest.ttl_ms));
    return answer;
}

static bool is_present(const char *id, int folder)
{
    AUTO_CLOSE int present = dormant_find(id);

    return file_is_same(folder, present);
}

json_t *dormant_describe(const char *id, struct error *err)
{
    enum dormancy dormancy;
    AUTO_CLOSE int folder = find(id, &dormancy);
    json_t *answer = folder < 0 ? NULL : describe(id, folder, dormancy, err);

    /* A folder that was being removed under us is not a damaged one. */
    if (!answer && !is_present(id, folder))
        error_record(err, ENOENT, "the sandbox has just been woken or killed");
    return answer;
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
    return (cold ? stored_open_disk : stored_open)(snapshot, manifest, lock->folder, path, err);
}

/* The record is written last, since on a full disk only the removal makes room for it. The older
 * form goes first, so that a crash cannot bring it back. */
int dormant_discard(const struct dormant_lock *lock, const char *id, struct error *err)
{
    AUTO_JSON *record = describe(id, lock->folder, lock->dormancy, err) ?: record_read(lock->folder) ?:
        json_pack("{si ss ss}", "version", RECORD_VERSION, "id", id, "template", "?");

    ended_take_console(record, lock->folder);
    TRY(stored_discard(HOME_PERSISTENT, id, err));
    TRY(stored_discard(HOME_HIBERNATED, id, err));
    record_set_cause(record, "it was killed");
    ended_add(record);
    return 0;
}

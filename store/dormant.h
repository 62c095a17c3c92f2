/* A dormant sandbox is in the store and has no keeper. It is either hibernated, with a whole
 * snapshot, or stopped, with only its disk.
 *
 * A keeper stores the new form before it removes the old one, so a crash can leave both. The
 * hibernated form is then used, because the guest has served no requests since it was saved. */
#pragma once

#include "store/stored.h"

/* The form in which a sandbox is stored. A sandbox that has a keeper may also have either form in
 * the store, so this means dormant only if there is no keeper. */
enum dormancy {
    NOT_DORMANT,
    DORMANT_HIBERNATED,
    DORMANT_STOPPED,
};

enum dormancy dormant_check(const char *id);

/* Opens the folder of a dormant sandbox. Returns -1 with errno set on failure. */
int dormant_find(const char *id);

/* Fills in the record that a keeper would answer "inspect" with, which borrows `id`. Fails with
 * ENOENT if the sandbox is not stored, and with EBADMSG if it is damaged. */
int dormant_describe(struct record *record, const char *id, struct error *err);

/* Reads a dormant sandbox's manifest without waking it. Fails with ENOENT if the sandbox is not
 * stored, and with EBADMSG if it is damaged. */
int dormant_read_manifest(struct manifest *manifest, const char *id, struct error *err);

/* The lock that a process holds while it wakes or kills a dormant sandbox. */
struct dormant_lock {
    int folder;
    enum dormancy dormancy;
};

#define DORMANT_LOCK_INIT \
    {                     \
        .folder = -1      \
    }

/* Takes the lock without waiting. Returns false if the sandbox is not stored, or if a keeper or
 * another caller holds the lock. */
bool dormant_try_lock(struct dormant_lock *lock, const char *id);
void dormant_unlock(struct dormant_lock *lock);

/* Opens the files of a locked sandbox. If `cold` is set or the sandbox is stopped, it opens only
 * the disk's files. */
int dormant_open(struct snapshot *snapshot, struct manifest *manifest,
                 const struct dormant_lock *lock, const char *id, bool cold, struct error *err);

/* Removes a locked sandbox, and records its end. */
int dormant_discard(const struct dormant_lock *lock, const char *id, struct error *err);

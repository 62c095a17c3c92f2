/* A dormant sandbox is in the store and has no keeper. It is hibernated, with a whole snapshot, or
 * stopped, with only its disk.
 *
 * A keeper stores the one form before it removes the other, so a crash can leave both. The
 * hibernated form then counts, since the guest has not served anyone after it was taken. */
#pragma once

#include "store/stored.h"

/* For a sandbox with no keeper, this says which of the two it is. One with a keeper may have
 * either form in the store too. */
enum dormancy {
    NOT_DORMANT,
    DORMANT_HIBERNATED,
    DORMANT_STOPPED,
};

enum dormancy dormant_check(const char *id);

/* Returns its folder, or -1 with errno set. */
int dormant_find(const char *id);

/* Fills in the record that a keeper would answer "inspect" with, which borrows `id`. Fails with
 * ENOENT if the sandbox is not stored, and with EBADMSG if it is damaged. */
int dormant_describe(struct record *record, const char *id, struct error *err);

/* Whoever wakes or kills a dormant sandbox holds this. */
struct dormant_lock {
    int folder;
    enum dormancy dormancy;
};

#define DORMANT_LOCK_INIT \
    {                     \
        .folder = -1      \
    }

/* False if the sandbox is not stored, or if a keeper or another caller has it. It does not wait. */
bool dormant_try_lock(struct dormant_lock *lock, const char *id);
void dormant_unlock(struct dormant_lock *lock);

/* Opens the files of a locked sandbox. With `cold`, or if it is stopped, only those of its disk. */
int dormant_open(struct snapshot *snapshot, struct manifest *manifest,
                 const struct dormant_lock *lock, const char *id, bool cold, struct error *err);

/* Removes a locked sandbox, and records its end. */
int dormant_discard(const struct dormant_lock *lock, const char *id, struct error *err);

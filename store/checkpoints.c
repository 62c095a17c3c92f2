#include "store/checkpoints.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "store/dormant.h"

#define NAME_DIGITS 13

static void path_of(const char *id, char path[PATH_MAX])
{
    home_path(HOME_CHECKPOINTS, path);
    text_append(path, PATH_MAX, "/%s", id);
}

int checkpoints_make_folder(const char *id, struct error *err)
{
    char path[PATH_MAX];

    path_of(id, path);
    return folder_make(AT_FDCWD, path, 0700, err);
}

bool checkpoint_name_is_valid(const char *name)
{
    return name && strspn(name, "0123456789") == NAME_DIGITS && !name[NAME_DIGITS];
}

/* The origin's name sorts after the digits. */
int checkpoints_list(struct home_listing *listing, int folder, struct error *err)
{
    TRY(home_list(listing, folder, "checkpoints", err));
    while (listing->count > 0 &&
           !checkpoint_name_is_valid(listing->entries[listing->count - 1]->d_name))
        free(listing->entries[--listing->count]);
    return 0;
}

struct checkpoint_name checkpoints_next_name(int folder)
{
    AUTO(home_listing_free) struct home_listing listing = {0};
    uint64_t now = (uint64_t)(clock_ns(CLOCK_REALTIME) / NS_PER_MS), latest = 0;
    struct checkpoint_name name;

    if (checkpoints_list(&listing, folder, &(struct error){0}) == 0 && listing.count > 0)
        text_to_number(listing.entries[listing.count - 1]->d_name, INT64_MAX, &latest);
    text_format(name.text, sizeof name.text, "%0*" PRIu64, NAME_DIGITS, MAX(now, latest + 1));
    return name;
}

void checkpoints_prune(int disks, int folder)
{
    AUTO(home_listing_free) struct home_listing listing = {0};
    struct error ignored;

    checkpoints_list(&listing, folder, &ignored);
    for (int i = 0; i < listing.count - CHECKPOINTS_MAX; i++)
        stored_remove(disks, folder, listing.entries[i]->d_name, &ignored);
}

int checkpoint_open(struct snapshot *snapshot, const char *id, const char *name, struct error *err)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    char path[PATH_MAX];

    path_of(id, path);
    text_append(path, sizeof path, "/%s", name);

    AUTO_CLOSE int folder = folder_open(AT_FDCWD, path);
    if (folder < 0)
        return error_errno(err, "cannot open checkpoint %s", name);
    TRY(manifest_read(&manifest, folder, err));
    return stored_open(snapshot, &manifest, folder, name, STORED_WHOLE, err);
}

void checkpoints_discard(const char *id)
{
    char path[PATH_MAX];

    path_of(id, path);
    if (sandbox_id_is_valid(id))
        folder_remove(AT_FDCWD, path, &(struct error){0});
}

/* A wake can move a sandbox from the store to the run directory between two checks. */
void checkpoints_sweep(void)
{
    AUTO_CLOSE int store = home_find(HOME_CHECKPOINTS);
    AUTO_CLOSE int run = home_find(HOME_RUN);
    AUTO(folder_close) DIR *listing = run < 0 ? NULL : folder_list(store, ".");

    for (const char *id; listing && (id = folder_next(listing));) {
        if (!folder_has(run, id) && !dormant_check(id) && !folder_has(run, id) &&
            !dormant_check(id))
            checkpoints_discard(id);
    }
}

#include "store/persistent.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "snapshot/flatten.h"
#include "snapshot/top_map.h"
#include "store/nameless.h"

#define TOPS_MAX 2
/* Each stop adds a layer. When the stack is full, a recovery merges this many of the newest
 * layers. */
#define MERGED_AT_RECOVERY 8

static int fill_draft(const struct persistent_state *state, int draft, struct error *err)
{
    const struct fd_list *disk = &state->snapshot->disk;
    size_t first_top = disk->count - state->maps.count;
    AUTO_JSON *manifest = manifest_describe(state->snapshot);

    if (json_object_update_new(manifest,
                               json_pack("{sI sI sI}", "created", (json_int_t)state->created,
                                         "cold_boots", (json_int_t)state->cold_boots, "disk_files",
                                         (json_int_t)disk->count)) < 0)
        return error_set(err, ENOMEM, "out of memory");
    for (size_t i = 0; i < disk->count; i++) {
        /* The VMM syncs a top and its map, in the order that a recovery relies on. */
        TRY((i < first_top ? stored_link : file_link)(disk->fds[i], draft,
                                                      stored_name_in_stack("disk", i).text, err));
        if (i >= first_top)
            TRY(file_link(state->maps.fds[i - first_top], draft,
                          stored_name_in_stack("map", i).text, err));
    }
    TRY(record_write(draft, state->record, err));
    return manifest_write(manifest, draft, PERSISTENT_MANIFEST, err);
}

int persistent_publish(const struct persistent_state *state, int disks, int *folder,
                       struct error *err)
{
    AUTO(draft_folder_close) struct draft_folder draft = DRAFT_FOLDER_INIT;

    TRY(draft_folder_open(&draft, disks, err));
    TRY(fill_draft(state, draft.fd, err));

    AUTO_CLOSE int store = home_open(HOME_PERSISTENT, err);
    TRY(store);
    if (folder_swap(disks, draft.name.text, store, state->id) < 0)
        return error_errno(err, "cannot store the sandbox");
    fd_close(folder);
    *folder = fd_take(&draft.fd);
    return fsync(store) < 0 ? error_errno(err, "cannot store the sandbox") : 0;
}

int persistent_seal(int folder, size_t number, struct error *err)
{
    if (unlinkat(folder, stored_name_in_stack("map", number).text, 0) < 0 || fsync(folder) < 0)
        return error_errno(err, "cannot store a layer of the disk");
    return 0;
}

int persistent_read_manifest(struct manifest *manifest, int folder, struct error *err)
{
    static const struct field fields[] = {
        {"disk_files", FIELD_NUMBER, offsetof(struct manifest, disk_files), true, 2,
         SNAPSHOT_STACK_MAX + TOPS_MAX},
        {"cold_boots", FIELD_NUMBER, offsetof(struct manifest, cold_boots), true, 0, INT64_MAX},
        {0},
    };

    return manifest_read_as(manifest, folder, PERSISTENT_MANIFEST, fields, err);
}

uint64_t persistent_measure(const struct manifest *manifest, int folder)
{
    uint64_t bytes = 0;
    struct stat info;

    for (size_t i = 1; i < manifest->disk_files; i++) {
        if (fstatat(folder, stored_name_in_stack("disk", i).text, &info, 0) == 0)
            bytes += (uint64_t)info.st_blocks * S_BLKSIZE;
    }
    return bytes;
}

/* Turns a top into a layer, after waiting for any writes that a killed VMM still has in flight.
 * Returns 0 if the top holds nothing. */
static int recover_top(const struct fd_list *disk, int folder, const char *name, int map,
                       struct error *err)
{
    int64_t deadline = deadline_in_ms(WRITERS_TIMEOUT_MS);
    uint64_t size;

    TRY(file_size(disk->fds[0], &size, err));
    TRY(nameless_await_frozen(disk->fds[disk->count - 1], "it", deadline, err));
    TRY(nameless_await_frozen(map, "its map", deadline, err));

    AUTO_CLOSE int top = openat(folder, name, O_RDWR | O_CLOEXEC);
    return top < 0 ? error_errno(err, "cannot write it") : top_recover(top, map, size, err);
}

static int add_file(struct fd_list *disk, int folder, const char *path, size_t number,
                    struct error *err)
{
    struct file_name name = stored_name_in_stack("disk", number);

    TRY(disk->fds[disk->count++] = stored_open_file(folder, path, name.text, err));

    AUTO_CLOSE int map =
        openat(folder, stored_name_in_stack("map", number).text, O_RDONLY | O_CLOEXEC);
    if (number == 0 || (map < 0 && errno == ENOENT))
        return 0;

    int has_pages = map < 0 ? error_errno(err, "cannot open its map")
                            : recover_top(disk, folder, name.text, map, err);
    if (has_pages == 0)
        fd_close(&disk->fds[--disk->count]);
    return has_pages < 0 ? error_wrap(err, "%s/%s", path, name.text) : 0;
}

static int merge_newest(struct fd_list *disk, int folder, struct error *err)
{
    AUTO(fd_list_close) struct fd_list newest = fd_list_split(disk, MERGED_AT_RECOVERY);
    uint64_t size;

    TRY(file_size(disk->fds[0], &size, err));

    int *merged = &disk->fds[disk->count++];
    TRY(*merged = nameless_make(folder, err));
    TRY(layers_flatten(newest.fds, newest.count, size, *merged, err));
    return nameless_freeze(merged, "a layer of the disk", deadline_in_ms(WRITERS_TIMEOUT_MS), err);
}

int persistent_recover(struct snapshot *snapshot, const struct manifest *manifest, int folder,
                       const char *path, struct error *err)
{
    manifest_apply(manifest, snapshot);
    for (size_t i = 0; i < manifest->disk_files; i++)
        TRY(add_file(&snapshot->disk, folder, path, i, err));
    return snapshot->disk.count < SNAPSHOT_STACK_MAX ? 0
                                                     : merge_newest(&snapshot->disk, folder, err);
}

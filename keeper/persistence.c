#include "keeper/persistence.h"

#include <fcntl.h>

#include "keeper/links.h"
#include "keeper/pressure.h"
#include "keeper/vmm.h"
#include "store/persistent.h"

/* Appends a descriptor by which the file can be linked into the store. */
static int add_linkable(struct keeper *keeper, struct fd_list *files, int fd, struct error *err)
{
    int *added = &files->fds[files->count++];

    if ((*added = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return error_errno(err, "cannot open a layer");
    return links_secure(keeper->links, added, err);
}

/* `next_top` and `next_map` are -1 unless the VMM is about to move on to them. */
static int publish(struct keeper *keeper, int next_top, int next_map, struct error *err)
{
    AUTO(fd_list_close) struct fd_list disk = {0};
    struct record record = usage_make_record(keeper, CAUSE_HOST_DOWN);

    TRY(links_open(keeper, err));
    for (size_t i = 0; i < keeper->frozen.disk.count; i++)
        TRY(add_linkable(keeper, &disk, keeper->frozen.disk.fds[i], err));
    TRY(links_add_top(keeper, keeper->top, err));
    TRY(next_top < 0 ? 0 : links_add_top(keeper, next_top, err));

    size_t tops = next_top < 0 ? 1 : 2;
    struct snapshot snapshot = {keeper->frozen.spec, keeper->egress.policy.document,
                                keeper->frozen.quota_spent, .disk = disk};
    fd_list_extend(&snapshot.disk, &(struct fd_list){{keeper->top, next_top}, tops});

    struct persistent_state state = {keeper->start.id.text,           keeper->created,
                                     keeper->usage.cold_boots,        &snapshot,
                                     {{keeper->map, next_map}, tops}, &record};
    return persistent_publish(&state, keeper->files[START_DISKS], &keeper->stored, err);
}

/* Tells the VMM where to keep the top's map. If `path` is NULL, the VMM stops keeping one. */
static int attach_map(struct keeper *keeper, const char *path, struct error *err)
{
    return vmm_put(keeper, "PUT /layers/map",
                   json_pack("{ss ss*}", "drive_id", VMM_DRIVE, "map", path), err);
}

static void drop_map(struct keeper *keeper)
{
    attach_map(keeper, NULL, &(struct error){0});
    fd_close(&keeper->map);
}

/* A disposable sandbox's top has never been synced. The keeper syncs it here, because the VMM could
 * take so long to do it that the call would time out. */
static int begin(struct keeper *keeper, struct error *err)
{
    if (fdatasync(keeper->top) < 0)
        return error_errno(err, "cannot store its disk");
    TRY(keeper->map = vmm_hand_new_file(keeper, "map", err));
    TRY(attach_map(keeper, "fd:map", err));
    return publish(keeper, -1, -1, err);
}

int persistence_set(struct keeper *keeper, bool persistent, struct error *err)
{
    if (persistent == keeper->persistent)
        return 0;
    if (!persistent) {
        TRY(persistence_discard(keeper, err));
        drop_map(keeper);
        pressure_update_oom_score(keeper);
        return 0;
    }

    int result = begin(keeper, err);
    /* A folder that got into the store relies on the map, even if it could not be synced. */
    keeper->persistent = keeper->stored >= 0;
    if (!keeper->persistent)
        drop_map(keeper);
    pressure_update_oom_score(keeper);
    return result < 0 ? error_wrap(err, "cannot make the sandbox persistent") : 0;
}

int persistence_save(struct keeper *keeper, struct error *err)
{
    keeper->unsaved = keeper->persistent && publish(keeper, -1, -1, err) < 0;
    return keeper->unsaved ? -1 : 0;
}

/* A folder that has been exchanged but not synced counts as replaced, and is saved again later. */
int persistence_replace(struct keeper *keeper, struct error *err)
{
    int old_folder = keeper->stored;

    if (!keeper->persistent || begin(keeper, err) == 0)
        return 0;
    keeper->unsaved |= keeper->stored != old_folder;
    return keeper->stored == old_folder ? -1 : 0;
}

int persistence_begin_push(struct keeper *keeper, int top, int *map, struct error *err)
{
    if (!keeper->persistent)
        return 0;
    TRY(*map = vmm_hand_new_file(keeper, "map", err));
    return publish(keeper, top, *map, err);
}

int persistence_finish_push(struct keeper *keeper, int *map, struct error *err)
{
    if (!keeper->persistent)
        return 0;
    fd_close(&keeper->map);
    keeper->map = fd_take(map);
    return persistent_seal(keeper->stored, keeper->frozen.disk.count - 1, err);
}

int persistence_discard(struct keeper *keeper, struct error *err)
{
    if (!keeper->persistent)
        return 0;
    TRY(stored_discard(HOME_PERSISTENT, keeper->start.id.text, err));
    fd_close(&keeper->stored);
    keeper->persistent = false;
    return 0;
}

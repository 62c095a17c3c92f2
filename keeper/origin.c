#include "keeper/origin.h"

#include <errno.h>
#include <fcntl.h>

#include "keeper/layer_writer.h"
#include "keeper/links.h"
#include "store/checkpoints.h"

void origin_note(struct keeper *keeper)
{
    struct snapshot *files = &keeper->origin.files;

    if (keeper->waking || keeper->start.cold || keeper->start.for_bake)
        return;
    *files = keeper->frozen;
    files->state = fcntl(keeper->frozen.state, F_DUPFD_CLOEXEC, 0);
    files->writer = -1;
    files->policy = json_incref(files->policy);
    json_incref(files->spec.labels);
}

static bool duplicate(struct fd_list *stack)
{
    bool is_whole = true;

    for (size_t i = 0; i < stack->count; i++)
        is_whole &= (stack->fds[i] = fcntl(stack->fds[i], F_DUPFD_CLOEXEC, 0)) >= 0;
    return is_whole;
}

void origin_separate(struct keeper *keeper)
{
    struct sandbox_origin *origin = &keeper->origin;

    if (origin->files.state < 0 || origin->owns_stacks)
        return;
    origin->owns_stacks = true;

    bool has_memory = duplicate(&origin->files.memory);
    if (!duplicate(&origin->files.disk) || !has_memory)
        snapshot_close(&origin->files);
}

void origin_drop(struct keeper *keeper)
{
    origin_separate(keeper);
    snapshot_close(&keeper->origin.files);
}

int origin_send(struct keeper *keeper, int client, struct error *err)
{
    if (keeper->origin.files.state < 0)
        return error_set(err, ENOENT, "the keeper has no origin");
    if (keeper->frozen.writer >= 0) {
        layer_writer_hurry(keeper->frozen.writer);
        return error_set(err, EINPROGRESS, "its memory is still being written");
    }
    return snapshot_send(&keeper->origin.files, client, json_object(), (struct fd_list){0}, err);
}

void origin_list_files(const struct keeper *keeper, struct fd_list *files)
{
    const struct snapshot *origin = &keeper->origin.files;

    if (origin->state < 0)
        return;
    fd_list_extend(
        files, &(struct fd_list){{origin->state, keeper->links, keeper->files[START_DISKS]}, 3});
    fd_list_extend(files, &origin->memory);
    fd_list_extend(files, &origin->disk);
}

int origin_store(struct keeper *keeper, struct error *err)
{
    struct snapshot files = keeper->origin.files;
    struct stored_contents contents = {&files, {keeper->start.id.text, keeper->created}};

    if (files.state < 0)
        return 0;

    AUTO_CLOSE int folder = checkpoints_make_folder(keeper->start.id.text, err);
    TRY(folder);
    if (folder_has(folder, CHECKPOINT_ORIGIN))
        return 0;
    TRY(links_secure(keeper->links, &files.state, err));
    TRY(links_secure_stacks(keeper->links, &files, err));
    return stored_publish(&contents, keeper->files[START_DISKS], folder, CHECKPOINT_ORIGIN, err);
}

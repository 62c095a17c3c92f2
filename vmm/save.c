#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "snapshot/image.h"
#include "vmm/pages.h"
#include "vmm/paths.h"
#include "vmm/shadow.h"
#include "vmm/snapshot.h"
#include "vmm/targets.h"
#include "vmm/x86/cpu_state.h"
#include "vmm/x86/kvmclock.h"

/* The pause has drained the devices, so the state includes every interrupt that they raised. */
static int collect_state(struct machine *machine, struct state_writer *writer, struct error *err)
{
    AUTO_FREE char *config = json_dumps(machine->config.document, JSON_COMPACT);

    if (!config)
        return error_set(err, ENOMEM, "out of memory");
    state_put(writer, "CONF", config, strlen(config));
    for (unsigned i = 0; i < machine->vcpus.count; i++)
        TRY(cpu_state_save(&machine->vm, machine->vcpus.each[i].fd, &machine->cpuids[i],
                           machine->config.cpu_level != CPU_HOST, writer, err));
    TRY(vm_save(&machine->vm, writer, err));
    TRY(kvmclock_save(&machine->vm, machine->vcpus.each[0].fd, writer, err));
    serial_save(&machine->serial, writer);
    keyboard_save(&machine->keyboard, writer);
    devices_save(&machine->devices, writer);
    working_set_put(writer, &machine->working_set);
    return 0;
}

/* Huge pages are not scanned for zeros, because reading them all would allocate each one from the
 * host's pool. */
static int write_memory(struct machine *machine, const struct targets *files, bool diff,
                        struct error *err)
{
    const struct guest_memory *memory = &machine->memory;
    AUTO(bitmap_close) struct bitmap pages = {0};

    if (!diff && !memory->huge)
        return image_write_sparse(files->memory.fd, memory->host, memory->size, err);
    TRY(bitmap_open(&pages, memory->size / PAGE_BYTES, err));
    if (files->replaces_base || (!diff && machine->pager.faults >= 0))
        bitmap_set(&pages, 0, pages.bits);
    else if (diff && machine->config.track_dirty_pages)
        bitmap_merge(&pages, &machine->tracker.owed_to_image);
    else
        pages_find_touched(memory, &pages);
    return pages_write(files->memory.fd, memory, &pages, err);
}

/* The state is written last, so a valid state file proves that an in-place memory file is whole. */
static int save(struct machine *machine, const char *state_path, const char *memory_path, bool diff,
                struct error *err)
{
    AUTO(state_writer_free) struct state_writer writer = {0};
    AUTO(targets_close) struct targets files = TARGETS_INIT;
    bool tracked = machine->config.track_dirty_pages;

    fetcher_finish(&machine->fetcher);
    TRY(collect_state(machine, &writer, err));
    if (tracked)
        TRY(tracker_collect_for_image(&machine->tracker, err));
    TRY(targets_open(&files, state_path, memory_path, diff ? machine->memory.size : 0, err));
    TRY(write_memory(machine, &files, diff, err));
    TRY(devices_seal(&machine->devices, err));
    TRY(state_write(&writer, files.state.fd, err));
    TRY(targets_publish(&files, err));
    if (tracked) {
        tracker_settle_image(&machine->tracker);
        devices_mark_rings(&machine->devices);
    }
    return 0;
}

int snapshot_save(struct machine *machine, const char *state_path, const char *memory_path,
                  bool diff, struct error *err)
{
    if (save(machine, state_path, memory_path, diff, err) < 0)
        return error_wrap(err, "cannot save the snapshot");
    return 0;
}

static int open_pipe(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = path_open(path, O_WRONLY, err);
    struct stat info;

    if (fd < 0)
        return error_wrap(err, "%s", path);
    if (fstat(fd, &info) < 0 || !S_ISFIFO(info.st_mode))
        return error_set(err, EINVAL, "%s is not a pipe", path);
    return fd_take(&fd);
}

static int stream(struct machine *machine, const char *state_path, const char *pipe_path, bool redo,
                  struct error *err)
{
    AUTO(state_writer_free) struct state_writer writer = {0};
    AUTO(draft_close) struct draft state = DRAFT_INIT;
    AUTO_CLOSE int pipe = open_pipe(pipe_path, err);

    TRY(pipe);
    TRY(path_create(state_path, &state, err));
    if (!machine->config.track_dirty_pages)
        return error_set(err, EINVAL, "the machine was started without \"track_dirty_pages\"");
    if (machine->memory.huge || machine->pager.faults >= 0)
        return error_set(err, EINVAL, "layers are not supported with huge pages or \"Uffd\"");
    fetcher_finish(&machine->fetcher);
    TRY(collect_state(machine, &writer, err));
    TRY(state_write(&writer, state.fd, err));
    TRY(path_finish(&state, err));

    TRY(tracker_collect(&machine->tracker, redo, err));
    TRY(shadow_start(&(struct shadow){machine->memory.host, &machine->memory.dirty,
                                      &machine->tracker.freed, pipe, .exact = machine->rehearsing,
                                      .has_all_written = machine->tracker.pagemap >= 0},
                     err));
    tracker_start_afresh(&machine->tracker);
    devices_mark_rings(&machine->devices);
    return 0;
}

int snapshot_stream(struct machine *machine, const char *state_path, const char *pipe_path,
                    bool redo, struct error *err)
{
    if (stream(machine, state_path, pipe_path, redo, err) < 0)
        return error_wrap(err, "cannot save the snapshot");
    return 0;
}

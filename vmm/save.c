#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "snapshot/image.h"
#include "vmm/diff.h"
#include "vmm/paths.h"
#include "vmm/snapshot.h"
#include "vmm/view.h"
#include "vmm/x86/cpu_state.h"
#include "vmm/x86/kvmclock.h"

/* The pause has drained the devices, so whatever they raised is in the state read here. */
static int collect_state(struct machine *machine, struct state_writer *writer, struct error *err)
{
    AUTO_FREE char *config = json_dumps(machine->config.document, JSON_COMPACT);

    if (!config)
        return error_set(err, ENOMEM, "out of memory");
    state_put(writer, "CONF", config, strlen(config));
    for (unsigned i = 0; i < machine->vcpus.count; i++)
        TRY(cpu_state_save(&machine->vm, machine->vcpus.each[i].fd, &machine->cpuids[i], writer,
                           err));
    TRY(vm_save(&machine->vm, writer, err));
    TRY(kvmclock_save(&machine->vm, machine->vcpus.each[0].fd, writer, err));
    serial_save(&machine->serial, writer);
    keyboard_save(&machine->keyboard, writer);
    devices_save(&machine->devices, writer);
    return 0;
}

/* The state is written last: in a file that was empty, it vouches for the memory. */
static int save(struct machine *machine, const char *state_path, const char *memory_path, bool diff,
                struct error *err)
{
    AUTO(state_writer_free) struct state_writer writer = {0};
    AUTO(draft_close) struct draft state = DRAFT_INIT;
    AUTO(draft_close) struct draft memory = DRAFT_INIT;
    bool tracked = machine->config.track_dirty_pages;

    TRY(path_create(state_path, &state, err));
    TRY(path_create(memory_path, &memory, err));
    if (path_is_same(&state, &memory))
        return error_set(err, EINVAL, "the state and the memory need a file each");
    TRY(collect_state(machine, &writer, err));
    if (tracked)
        TRY(tracker_collect_for_image(&machine->tracker, err));
    TRY(diff ? diff_write(memory_path, &memory, &machine->memory, &machine->tracker, err)
             : image_write_sparse(memory.fd, machine->memory.host, machine->memory.size, err));
    TRY(devices_seal(&machine->devices, err));
    TRY(state_write(&writer, state.fd, err));
    if (fsync(memory.fd) < 0 || fsync(state.fd) < 0)
        return error_errno(err, "cannot store it");
    TRY(path_finish(&memory, err));
    TRY(path_finish(&state, err));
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
    TRY(collect_state(machine, &writer, err));
    TRY(state_write(&writer, state.fd, err));
    TRY(path_finish(&state, err));

    TRY(tracker_collect(&machine->tracker, redo, err));
    TRY(view_start(machine->memory.host, &machine->memory.dirty, &machine->tracker.freed, pipe,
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

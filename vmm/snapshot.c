#include "vmm/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "snapshot/image.h"
#include "vmm/paths.h"
#include "vmm/stacks.h"
#include "vmm/view.h"
#include "vmm/x86/cpu_state.h"
#include "vmm/x86/kvmclock.h"
#include "vmm/x86/layout.h"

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
    devices_save(&machine->devices, writer);
    return 0;
}

static int save(struct machine *machine, const char *state_path, const char *memory_path,
                struct error *err)
{
    AUTO(state_writer_free) struct state_writer writer = {0};
    AUTO(draft_close) struct draft state = DRAFT_INIT;
    AUTO(draft_close) struct draft memory = DRAFT_INIT;

    TRY(path_create(state_path, &state, err));
    TRY(path_create(memory_path, &memory, err));
    if (path_is_same(&state, &memory))
        return error_set(err, EINVAL, "the state and the memory need a file each");
    TRY(collect_state(machine, &writer, err));
    TRY(state_write(&writer, state.fd, err));
    TRY(image_write_sparse(memory.fd, machine->memory.host, machine->memory.size, err));
    TRY(devices_seal(&machine->devices, err));
    if (fsync(memory.fd) < 0 || fsync(state.fd) < 0)
        return error_errno(err, "cannot store it");
    TRY(path_finish(&memory, err));
    return path_finish(&state, err);
}

int snapshot_save(struct machine *machine, const char *state_path, const char *memory_path,
                  struct error *err)
{
    if (save(machine, state_path, memory_path, err) < 0)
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

static int read_state(struct state_reader *reader, const char *path, struct error *err)
{
    AUTO_CLOSE int fd = path_open(path, O_RDONLY, err);
    uint64_t size;

    if (fd < 0 || file_size(fd, &size, err) < 0 || state_read(reader, fd, err) < 0)
        return error_wrap(err, "state file %s", path);
    return 0;
}

static int restore_config(struct config *config, struct state_reader *reader,
                          const struct restore_options *options, struct error *err)
{
    const void *text;
    size_t size;

    TRY(state_get_array(reader, "CONF", 1, CONFIG_SIZE_MAX, &text, &size, err));
    if (config_parse(config, text, size, err) < 0) {
        err->code = EBADMSG;
        return error_wrap(err, "the saved description is corrupt");
    }
    for (size_t i = 0; i < json_array_size(options->drives); i++)
        TRY(config_change_drive(config, json_array_get(options->drives, i), CONFIG_MERGE, err));
    for (size_t i = 0; i < json_array_size(options->interfaces); i++)
        TRY(config_change_interface(config, json_array_get(options->interfaces, i), CONFIG_MERGE,
                                    err));
    if (options->vsock)
        TRY(config_change_section(config, "vsock", options->vsock, CONFIG_MERGE, err));
    if (options->track_dirty_pages == config->track_dirty_pages)
        return 0;

    AUTO_JSON *tracking = json_pack("{sb}", "track_dirty_pages", options->track_dirty_pages);
    return config_change_section(config, "machine-config", tracking, CONFIG_MERGE, err);
}

static int restore_vcpus(struct machine *machine, struct state_reader *reader, struct error *err)
{
    struct cpuid host;

    TRY(cpuid_read_host(&host, &machine->vm, err));
    log_debug("host cpu read");
    for (unsigned i = 0; i < machine->vcpus.count; i++)
        TRY(cpu_state_restore(&machine->vm, machine->vcpus.each[i].fd, &host, &machine->cpuids[i],
                              reader, err));
    return 0;
}

/* Whatever raises an interrupt comes after the irqchip, whose saved state would overwrite it. */
static int restore(struct machine *machine, const struct restore_options *options,
                   struct error *err)
{
    AUTO(state_reader_free) struct state_reader reader = {0};
    AUTO(stack_close) struct stack memory = {0};

    TRY(read_state(&reader, options->state_path, err));
    TRY(restore_config(&machine->config, &reader, options, err));
    TRY(stacks_open_memory(&memory, options->memory_path, options->memory_layers,
                           machine->config.memory_mib * MIB, err));
    log_debug("state read");
    TRY(machine_assemble(machine, &memory, err));
    TRY(restore_vcpus(machine, &reader, err));
    TRY(vm_restore(&machine->vm, &reader, err));
    TRY(kvmclock_restore(&machine->vm, machine->vcpus.each[0].fd, &reader, err));
    TRY(serial_restore(&machine->serial, &reader, err));
    TRY(devices_restore(&machine->devices, &reader, err));
    TRY(state_expect_end(&reader, err));
    TRY(machine_renew_generation(machine, err));
    return vm_pulse(&machine->vm, IRQ_GENERATION, err);
}

int snapshot_restore(struct machine *machine, const struct restore_options *options,
                     struct error *err)
{
    struct config before = machine->config;

    machine->config = (struct config){0};
    if (restore(machine, options, err) < 0) {
        machine_dismantle(machine);
        config_free(&machine->config);
        machine->config = before;
        return error_wrap(err, "cannot restore the snapshot");
    }
    config_free(&before);
    log_debug("state restored");
    return machine_start(machine, err);
}

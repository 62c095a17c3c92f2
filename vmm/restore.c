#include <errno.h>
#include <fcntl.h>

#include "base/log.h"
#include "vmm/paths.h"
#include "vmm/prefault.h"
#include "vmm/snapshot.h"
#include "vmm/stacks.h"
#include "vmm/x86/cpu_state.h"
#include "vmm/x86/kvmclock.h"
#include "vmm/x86/layout.h"
#include "vmm/x86/msr.h"

static int read_state(struct state_reader *reader, const char *path, struct error *err)
{
    AUTO_CLOSE int fd = path_open(path, O_RDONLY, err);
    uint64_t size;

    if (fd < 0 || file_size(fd, &size, err) < 0 || state_read(reader, fd, err) < 0)
        return error_wrap(err, "state file %s", path);
    return 0;
}

int snapshot_version(const char *state_path, struct error *err)
{
    AUTO(state_reader_free) struct state_reader reader = {0};

    TRY(read_state(&reader, state_path, err));
    return (int)reader.version;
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

static int open_memory(struct stack *memory, const struct config *config,
                       const struct restore_options *options, struct error *err)
{
    uint64_t size = config->memory_mib * MIB;

    if (options->paged)
        return stack_open_blank(memory, size, err);
    if (config->page_size == PAGES_HUGE)
        return error_set(err, EINVAL,
                         "it has huge pages, which only the \"Uffd\" backend can fill");
    return stacks_open_memory(memory, options->memory_path, options->huge_layer_path,
                              options->memory_layers, size, err);
}

/* The fetcher takes the last layer's descriptor from `memory`, which is already mapped. */
static int start_fetcher(struct machine *machine, struct stack *memory, const char *writer_path,
                         struct error *err)
{
    struct fetcher_options options = {machine->memory.host, machine->memory.size,
                                      .confined = !machine->options.unconfined};

    if (machine->options.userfaultfd < 0)
        return error_set(err, EINVAL, "\"mem_layer_writer\" needs --userfaultfd, and works once");
    TRY(options.writer = path_connect(writer_path, err));
    options.layer = fd_take(&memory->files[memory->file_count - 1]);
    options.faults = fd_take(&machine->options.userfaultfd);
    return fetcher_start(&machine->fetcher, &options, err);
}

/* KVM keeps TSCs in step only if each is written within a second of the last, and a slow page of
 * the guest's can hold a vCPU's restore up for longer. */
static int align_tscs(const struct vcpus *vcpus, struct error *err)
{
    uint64_t tsc;

    TRY(msr_read_tsc(vcpus->each[0].fd, &tsc, err));
    for (unsigned i = 0; i < vcpus->count; i++)
        TRY(msr_move_tsc(vcpus->each[i].fd, tsc, err));
    return 0;
}

static int restore_vcpus(struct machine *machine, struct state_reader *reader, struct error *err)
{
    struct cpuid host;

    host.count = 0;
    for (unsigned i = 0; i < machine->vcpus.count; i++)
        TRY(cpu_state_restore(&machine->vm, machine->vcpus.each[i].fd, &host, &machine->cpuids[i],
                              reader, err));
    return machine->vcpus.count > 1 ? align_tscs(&machine->vcpus, err) : 0;
}

/* Whatever raises an interrupt comes after the irqchip, whose saved state would overwrite it. */
static int restore(struct machine *machine, const struct restore_options *options,
                   struct error *err)
{
    AUTO(state_reader_free) struct state_reader reader = {0};
    AUTO(stack_close) struct stack memory = {0};
    struct working_set working_set;

    TRY(read_state(&reader, options->state_path, err));
    TRY(restore_config(&machine->config, &reader, options, err));
    TRY(open_memory(&memory, &machine->config, options, err));
    log_debug("state read");

    bool defers_log = machine->options.pagemap >= 0 && !options->paged;
    TRY(machine_assemble(machine, &memory, defers_log, err));
    if (options->writer_path)
        TRY(start_fetcher(machine, &memory, options->writer_path, err));
    if (options->paged)
        TRY(pager_open(&machine->pager, options->memory_path, &machine->memory, err));
    TRY(restore_vcpus(machine, &reader, err));
    TRY(vm_restore(&machine->vm, &reader, err));
    TRY(kvmclock_restore(&machine->vm, machine->vcpus.each[0].fd, options->clock_catches_up,
                         &reader, err));
    TRY(serial_restore(&machine->serial, &reader, err));
    TRY(keyboard_restore(&machine->keyboard, &reader, err));
    TRY(devices_restore(&machine->devices, &reader, err));
    TRY(working_set_get(&reader, machine->memory.size, &working_set, err));
    TRY(state_expect_end(&reader, err));
    prefault(machine, &working_set, options->huge_layer_path && defers_log ? &memory : NULL);
    working_set_keep(&machine->working_set, &working_set);
    machine->rehearsing = working_set.rehearsing;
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
        claims_close(&machine->claims);
        config_free(&machine->config);
        machine->config = before;
        return error_wrap(err, "cannot restore the snapshot");
    }
    config_free(&before);
    log_debug("state restored");
    return machine_start(machine, err);
}

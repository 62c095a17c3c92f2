#include "vmm/machine.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/seccomp.h"
#include "snapshot/mapping.h"
#include "vmm/command_line.h"
#include "vmm/exits.h"
#include "vmm/filters.h"
#include "vmm/huge_pages.h"
#include "vmm/paths.h"
#include "vmm/x86/acpi.h"
#include "vmm/x86/baseline.h"
#include "vmm/x86/boot.h"
#include "vmm/x86/layout.h"
#include "vmm/x86/mp_table.h"

int machine_init(struct machine *machine, const struct machine_options *options, struct error *err)
{
    AUTO_JSON *defaults = json_object();

    *machine = (struct machine){.options = *options,
                                .kvm = -1,
                                .pager = PAGER_INIT,
                                .vm.fd = -1,
                                .serial.interrupt_fd = -1,
                                .loop.fd = -1};
    TRY(config_load(&machine->config, defaults, err));
    return loop_open(&machine->loop, err);
}

int machine_configure_serial(struct machine *machine, json_t *settings, struct error *err)
{
    struct serial_settings {
        const char *path;
        struct limiter_options limiter;
    } asked = {0};
    static const struct field fields[] = {
        {"serial_out_path", FIELD_STRING, offsetof(struct serial_settings, path), false, 1,
         PATH_MAX - 1},
        {"rate_limiter", FIELD_NESTED,
         offsetof(struct serial_settings, limiter.buckets[BUCKET_BYTES]), .fields = bucket_fields},
        {0},
    };
    struct machine_options *options = &machine->options;

    TRY(json_read_fields(settings, fields, &asked, err));

    int fd = asked.path ? path_open_output(asked.path, err) : STDOUT_FILENO;
    TRY(fd);
    if (options->serial_fd != STDOUT_FILENO)
        close(options->serial_fd);
    options->serial_fd = fd;
    options->serial_limiter = asked.limiter;
    return 0;
}

static void on_discard(struct guest_memory *memory, uint64_t first, uint64_t end)
{
    tracker_note_freed(&CONTAINER_OF(memory, struct machine, memory)->tracker, first, end);
}

/* KVM_CREATE_VM locks every mapping of the process, so guest memory is mapped after it. */
static int create_vm(struct machine *machine, const struct stack *stack, bool defers_log,
                     struct error *err)
{
    struct guest_memory *memory = &machine->memory;
    bool tracked = machine->config.track_dirty_pages;
    bool huge = machine->config.page_size == PAGES_HUGE;
    int pagemap = defers_log ? machine->options.pagemap : -1;
    enum dirty_log log = defers_log ? DIRTY_LOG_LATER : DIRTY_LOG_NOW;

    TRY(vm_create(&machine->vm, machine->kvm, err));
    *memory = (struct guest_memory){huge ? huge_pages_map(stack->size, err)
                                         : stack_map(stack, MAPPINGS_MAX, err),
                                    stack->size, huge, .on_discard = tracked ? on_discard : NULL};
    if (!memory->host)
        return -1;
    TRY(vm_add_memory_and_irqchip(&machine->vm, memory, tracked ? log : DIRTY_LOG_NEVER, err));
    return tracked ? tracker_open(&machine->tracker, &machine->vm, memory, pagemap, err) : 0;
}

/* Raises the interrupt directly. An irqfd would reach the I/O APIC only through a kernel worker. */
static void pulse(const struct vm *vm, unsigned line)
{
    struct error ignored;

    vm_pulse(vm, line, &ignored);
}

static void interrupt_for_device(void *context, unsigned line)
{
    struct machine *machine = context;

    if (machine->config.split_windows)
        mirrors_note_interrupt(&machine->mirrors, &machine->vm,
                               machine->devices.each[line - IRQ_VIRTIO]);
    pulse(&machine->vm, line);
}

int machine_assemble(struct machine *machine, const struct stack *memory, bool defers_log,
                     struct error *err)
{
    const struct config *config = &machine->config;
    struct vcpu_handlers handlers = {machine, exit_try_on_vcpu, exit_handle_on_main};
    struct device_sources sources = {
        config,
        {&machine->memory, &machine->loop, {interrupt_for_device, machine}},
        &machine->claims,
        &machine->mmds,
        machine->options.space};

    if (machine->kvm < 0)
        TRY(machine->kvm = kvm_open(machine->options.kvm_path, err));
    machine->cpuids = calloc(config->vcpu_count, sizeof *machine->cpuids);
    if (!machine->cpuids)
        return error_errno(err, "cannot describe the vCPUs");

    TRY(create_vm(machine, memory, defers_log, err));
    log_debug("vm created");
    TRY(vcpus_create(&machine->vcpus, &machine->vm, (unsigned)config->vcpu_count, &machine->loop,
                     &handlers, err));
    log_debug("vcpus created");
    TRY(serial_open(&machine->serial, machine->options.serial_fd, err));
    machine->serial.limiter = limiter_make(&machine->options.serial_limiter);
    TRY(vm_wire_interrupt(&machine->vm, machine->serial.interrupt_fd, IRQ_SERIAL, err));
    keyboard_init(&machine->keyboard);
    machine->mmds.needs_token = config->mmds.version == MMDS_V2;
    machine->mmds.always_plain = config->mmds.imds_compat;
    TRY(devices_create(&machine->devices, &sources, &machine->vm, err));
    log_debug("devices created");
    return 0;
}

void machine_dismantle(struct machine *machine)
{
    fetcher_finish(&machine->fetcher);
    devices_close(&machine->devices);
    serial_close(&machine->serial);
    vcpus_close(&machine->vcpus);
    tracker_close(&machine->tracker);
    working_set_free(&machine->working_set);
    vm_close(&machine->vm);
    pager_close(&machine->pager);
    if (machine->memory.host)
        munmap(machine->memory.host, machine->memory.size);
    machine->memory = (struct guest_memory){0};
    free(machine->cpuids);
    machine->cpuids = NULL;
}

int machine_renew_generation(struct machine *machine, struct error *err)
{
    void *id = memory_translate(&machine->memory, LAYOUT_GENERATION, GENERATION_SIZE, ACCESS_WRITE);

    return io_random(id, GENERATION_SIZE) < 0 ? error_errno(err, "cannot make a VMGenID") : 0;
}

int machine_start(struct machine *machine, struct error *err)
{
    claims_hand_over(&machine->claims);
    console_attach(&machine->console, &machine->serial, &machine->loop);
    machine->state = MACHINE_FAILED;
    TRY(vcpus_start(&machine->vcpus, !machine->options.unconfined, err));
    if (!machine->options.unconfined)
        TRY(seccomp_confine(&filter_main, err));
    log_debug("threads confined");
    machine->state = MACHINE_PAUSED;
    return 0;
}

static int prepare_boot(struct machine *machine, struct error *err)
{
    AUTO(stack_close) struct stack zeros = {0};
    const struct vcpus *vcpus = &machine->vcpus;
    unsigned threads = machine->config.smt && machine->config.vcpu_count > 1 ? 2 : 1;
    char command_line[COMMAND_LINE_SIZE];
    struct cpuid host;
    uint64_t entry;

    if (!machine->config.kernel_path)
        return error_set(err, EINVAL, "no kernel is set in \"boot-source\"");
    TRY(stack_open_blank(&zeros, machine->config.memory_mib * MIB, err));
    TRY(machine_assemble(machine, &zeros, false, err));
    TRY(vm_add_timer(&machine->vm, err));
    TRY(command_line_compose(command_line, &machine->config, machine->devices.count, err));
    TRY(boot_load(&machine->memory, &machine->config, command_line, &entry, err));
    acpi_write_tables(&machine->memory, vcpus->count, machine->devices.count,
                      machine->devices.windows);
    mp_table_write(&machine->memory, vcpus->count);
    TRY(machine_renew_generation(machine, err));

    TRY(cpuid_read_host(&host, &machine->vm, err));
    cpuid_fill_description(&host);
    TRY(baseline_apply(&host, machine->config.cpu_level, machine->memory.size, err));
    cpuid_hide_at_boot(&host);
    for (unsigned i = 0; i < vcpus->count; i++) {
        machine->cpuids[i] = host;
        cpuid_set_topology(&machine->cpuids[i], i, vcpus->count, threads);
        TRY(KVM_CALL(vcpus->each[i].fd, KVM_SET_CPUID2, &machine->cpuids[i], err));
        TRY(boot_prepare_vcpu(vcpus->each[i].fd, err));
    }
    return boot_enter(vcpus->each[0].fd, &machine->memory, entry, err);
}

int machine_boot(struct machine *machine, struct error *err)
{
    machine->boot_timer.start = clock_now();
    machine->boot_timer.cpu_start = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (prepare_boot(machine, err) < 0) {
        machine_dismantle(machine);
        return error_wrap(err, "cannot boot");
    }
    machine->boot_timer.running = machine->options.boot_timer;
    TRY(machine_start(machine, err));
    machine_resume(machine);
    return 0;
}

/* The vCPUs stop first, so that the guest adds nothing to the queues while the devices drain. */
void machine_pause(struct machine *machine)
{
    vcpus_pause(&machine->vcpus);
    devices_quiesce(&machine->devices);
    if (machine->state == MACHINE_RUNNING)
        machine->state = MACHINE_PAUSED;
}

void machine_resume(struct machine *machine)
{
    if (machine->state != MACHINE_PAUSED)
        return;
    devices_resume(&machine->devices);
    vcpus_resume(&machine->vcpus);
    machine->state = MACHINE_RUNNING;
}

void machine_signal_keys(struct machine *machine)
{
    if (keyboard_wants_interrupt(&machine->keyboard))
        pulse(&machine->vm, IRQ_KEYBOARD);
}

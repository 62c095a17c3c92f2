#include "vmm/machine.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/log.h"
#include "base/seccomp.h"
#include "snapshot/mapping.h"
#include "vmm/exits.h"
#include "vmm/filters.h"
#include "vmm/x86/acpi.h"
#include "vmm/x86/boot.h"
#include "vmm/x86/layout.h"

int machine_init(struct machine *machine, const char *kvm_path, struct error *err)
{
    AUTO_JSON *defaults = json_object();

    *machine = (struct machine){
        .kvm_path = kvm_path, .kvm = -1, .vm.fd = -1, .serial.interrupt_fd = -1, .loop.fd = -1};
    TRY(config_load(&machine->config, defaults, err));
    return loop_open(&machine->loop, err);
}

static void on_discard(struct guest_memory *memory, uint64_t first, uint64_t end)
{
    tracker_note_freed(&CONTAINER_OF(memory, struct machine, memory)->tracker, first, end);
}

/* Making a VM locks each mapping of the process in turn, so memory is mapped afterwards. */
static int create_vm(struct machine *machine, const struct stack *stack, struct error *err)
{
    struct guest_memory *memory = &machine->memory;
    bool tracked = machine->config.track_dirty_pages;

    TRY(vm_create(&machine->vm, machine->kvm, err));
    *memory = (struct guest_memory){stack_map(stack, MAPPINGS_MAX, err), stack->size,
                                    .on_discard = tracked ? on_discard : NULL};
    if (!memory->host)
        return -1;
    TRY(vm_furnish(&machine->vm, memory, tracked, err));
    return tracked ? tracker_open(&machine->tracker, &machine->vm, memory, err) : 0;
}

int machine_assemble(struct machine *machine, const struct stack *memory, struct error *err)
{
    const struct config *config = &machine->config;
    struct vcpu_handlers handlers = {machine, exit_try_on_vcpu, exit_handle_on_main};
    struct device_host host = {&machine->memory, &machine->loop};

    if (machine->kvm < 0)
        TRY(machine->kvm = kvm_open(machine->kvm_path, err));
    machine->cpuids = calloc(config->vcpu_count, sizeof *machine->cpuids);
    if (!machine->cpuids)
        return error_errno(err, "cannot describe the vCPUs");

    TRY(create_vm(machine, memory, err));
    log_debug("vm created");
    TRY(vcpus_create(&machine->vcpus, &machine->vm, (unsigned)config->vcpu_count, &machine->loop,
                     &handlers, err));
    log_debug("vcpus created");
    TRY(serial_open(&machine->serial, STDOUT_FILENO, err));
    TRY(vm_wire_interrupt(&machine->vm, machine->serial.interrupt_fd, IRQ_SERIAL, err));
    TRY(devices_create(&machine->devices, config, &host, &machine->vm, err));
    log_debug("devices created");
    return 0;
}

void machine_dismantle(struct machine *machine)
{
    devices_close(&machine->devices);
    serial_close(&machine->serial);
    vcpus_close(&machine->vcpus);
    tracker_close(&machine->tracker);
    vm_close(&machine->vm);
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
    console_attach(&machine->console, &machine->serial, &machine->loop);
    machine->state = MACHINE_FAILED;
    TRY(vcpus_start(&machine->vcpus, !machine->unconfined, err));
    if (!machine->unconfined)
        TRY(seccomp_confine(&filter_main, err));
    log_debug("threads confined");
    machine->state = MACHINE_PAUSED;
    return 0;
}

static int prepare_boot(struct machine *machine, struct error *err)
{
    AUTO(stack_close) struct stack zeros = {0};
    const struct vcpus *vcpus = &machine->vcpus;
    struct cpuid host;
    uint64_t entry;

    if (!machine->config.kernel_path)
        return error_set(err, EINVAL, "no kernel is set in \"boot-source\"");
    TRY(stack_open_blank(&zeros, machine->config.memory_mib * MIB, err));
    TRY(machine_assemble(machine, &zeros, err));
    TRY(vm_add_timer(&machine->vm, err));
    TRY(boot_load(&machine->memory, &machine->config, &entry, err));
    acpi_write_tables(&machine->memory, vcpus->count, machine->devices.count);
    TRY(machine_renew_generation(machine, err));

    TRY(cpuid_read_host(&host, &machine->vm, err));
    cpuid_suit_emulator(&host);
    for (unsigned i = 0; i < vcpus->count; i++) {
        machine->cpuids[i] = host;
        cpuid_set_topology(&machine->cpuids[i], i, vcpus->count);
        TRY(KVM_CALL(vcpus->each[i].fd, KVM_SET_CPUID2, &machine->cpuids[i], err));
        TRY(boot_prepare_vcpu(vcpus->each[i].fd, err));
    }
    return boot_enter(vcpus->each[0].fd, &machine->memory, entry, err);
}

int machine_boot(struct machine *machine, struct error *err)
{
    if (prepare_boot(machine, err) < 0) {
        machine_dismantle(machine);
        return error_wrap(err, "cannot boot");
    }
    TRY(machine_start(machine, err));
    machine_resume(machine);
    return 0;
}

/* vCPUs stop first, so that nothing is added to the queues that are then drained. */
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

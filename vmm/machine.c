#include "vmm/machine.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/log.h"
#include "base/seccomp.h"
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

/* Nothing is read or reserved: each page comes with its first use. */
static int map_memory(struct guest_memory *memory, uint64_t size, int image, struct error *err)
{
    void *host = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_NORESERVE | (image < 0 ? MAP_ANONYMOUS : 0), image, 0);

    if (host == MAP_FAILED)
        return error_errno(err, "cannot map %" PRIu64 " MiB of memory", size / MIB);
    *memory = (struct guest_memory){.host = host, .size = size};
    return 0;
}

int machine_assemble(struct machine *machine, int image, struct error *err)
{
    const struct config *config = &machine->config;
    struct vcpu_handlers handlers = {machine, exit_try_on_vcpu, exit_handle_on_main};
    struct device_host host = {&machine->memory, &machine->loop};

    if (machine->kvm < 0)
        TRY(machine->kvm = kvm_open(machine->kvm_path, err));
    machine->cpuids = calloc(config->vcpu_count, sizeof *machine->cpuids);
    if (!machine->cpuids)
        return error_errno(err, "cannot describe the vCPUs");

    TRY(map_memory(&machine->memory, config->memory_mib * MIB, image, err));
    TRY(vm_create(&machine->vm, machine->kvm, &machine->memory, err));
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
    const struct vcpus *vcpus = &machine->vcpus;
    struct cpuid host;
    uint64_t entry;

    if (!machine->config.kernel_path)
        return error_set(err, EINVAL, "no kernel is set in \"boot-source\"");
    TRY(machine_assemble(machine, -1, err));
    TRY(vm_add_timer(&machine->vm, err));
    TRY(boot_load(&machine->memory, &machine->config, &entry, err));
    acpi_write_tables(&machine->memory, vcpus->count, machine->devices.count);
    TRY(machine_renew_generation(machine, err));

    TRY(cpuid_read_host(&host, &machine->vm, err));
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

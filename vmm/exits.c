#include "vmm/exits.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "virtio/mmio.h"
#include "vmm/machine.h"
#include "vmm/x86/layout.h"

#define NO_DEVICE 0xff
#define PANIC_EVENT 0x01
#define SLEEP_ENABLE 0x20

static const char rebooted[] = "the guest rebooted";

/* The port writes that end the machine, and the message to log for each. */
static const struct {
    uint16_t port;
    uint8_t value;
    const char *message;
} endings[] = {
    {PORT_SLEEP, SLEEP_STATE_OFF << 2 | SLEEP_ENABLE, "the guest powered off"},
    {PORT_KEYBOARD, KEYBOARD_RESET, rebooted},
    {PORT_RESET, RESET_VALUE, rebooted},
    {PORT_PANIC, PANIC_EVENT, "the guest's kernel panicked"},
};

static uint8_t *port_data(struct kvm_run *run)
{
    return (uint8_t *)run + run->io.data_offset;
}

static const char *find_ending(struct kvm_run *run)
{
    for (size_t i = 0; i < ARRAY_LEN(endings) && run->io.direction == KVM_EXIT_IO_OUT; i++) {
        if (run->io.port == endings[i].port && *port_data(run) == endings[i].value)
            return endings[i].message;
    }
    return NULL;
}

static uint8_t read_port(uint16_t port)
{
    switch (port) {
    case PORT_SLEEP:
        return 0;
    case PORT_PANIC: /* the events that the pvpanic device supports */
        return PANIC_EVENT;
    default:
        return NO_DEVICE;
    }
}

static void access_port(struct machine *machine, struct kvm_run *run)
{
    unsigned serial_offset = (unsigned)run->io.port - PORT_SERIAL;
    bool serial = serial_offset < SERIAL_PORT_COUNT && run->io.size == 1;
    uint8_t *data = port_data(run);

    for (size_t i = 0; i < (size_t)run->io.count * run->io.size; i++) {
        if (run->io.direction == KVM_EXIT_IO_IN)
            data[i] =
                serial ? serial_read(&machine->serial, serial_offset) : read_port(run->io.port);
        else if (serial)
            serial_write(&machine->serial, serial_offset, data[i]);
    }
}

static bool is_for_keyboard(const struct kvm_run *run)
{
    return (run->io.port == PORT_KEYBOARD || run->io.port == PORT_KEYBOARD_DATA) &&
           run->io.size == 1 && run->io.count == 1;
}

static void access_keyboard(struct machine *machine, struct kvm_run *run)
{
    bool reading = run->io.direction == KVM_EXIT_IO_IN;

    machine->counts[reading ? MACHINE_KEYBOARD_READS : MACHINE_KEYBOARD_WRITES]++;
    if (reading)
        *port_data(run) = keyboard_read(&machine->keyboard, run->io.port);
    else
        keyboard_write(&machine->keyboard, run->io.port, *port_data(run));
    if (!reading || run->io.port == PORT_KEYBOARD_DATA)
        machine_signal_keys(machine);
}

static bool stops_boot_timer(const struct machine *machine, const struct kvm_run *run)
{
    return machine->boot_timer.running && run->mmio.phys_addr == LAYOUT_BOOT_TIMER &&
           run->mmio.is_write && run->mmio.len == 1 && run->mmio.data[0] == BOOT_TIMER_DONE;
}

/* Tools search the log for this line. */
static void stop_boot_timer(struct boot_timer *timer)
{
    int64_t wall = (clock_now() - timer->start) / NS_PER_US;
    int64_t cpu = (clock_ns(CLOCK_PROCESS_CPUTIME_ID) - timer->cpu_start) / NS_PER_US;

    timer->running = false;
    log_info("Guest-boot-time = %6" PRId64 " us %" PRId64 " ms, %6" PRId64 " CPU us %" PRId64
             " CPU ms",
             wall, wall / 1000, cpu, cpu / 1000);
}

static void access_memory(struct device *device, uint64_t offset, struct kvm_run *run)
{
    size_t size = MIN(run->mmio.len, sizeof run->mmio.data);

    if (!device)
        memset(run->mmio.data, NO_DEVICE, size);
    else if (run->mmio.is_write)
        mmio_write(device, offset, run->mmio.data, size);
    else
        mmio_read(device, offset, run->mmio.data, size);
}

bool exit_try_on_vcpu(void *context, struct kvm_run *run)
{
    struct machine *machine = context;

    if (run->exit_reason == KVM_EXIT_IO) {
        machine->counts[run->io.direction == KVM_EXIT_IO_IN ? MACHINE_PORT_READS
                                                            : MACHINE_PORT_WRITES]++;
        if (find_ending(run) || is_for_keyboard(run))
            return false;
        access_port(machine, run);
        return true;
    }
    if (run->exit_reason != KVM_EXIT_MMIO)
        return false;
    machine->counts[run->mmio.is_write ? MACHINE_MMIO_WRITES : MACHINE_MMIO_READS]++;

    uint64_t offset;
    struct device *device = devices_find(&machine->devices, run->mmio.phys_addr, &offset);
    if (device ? !mmio_is_thread_safe(offset) : stops_boot_timer(machine, run))
        return false;
    access_memory(device, offset, run);
    return true;
}

static void access_memory_on_main(struct machine *machine, struct kvm_run *run)
{
    uint64_t offset;
    struct device *device = devices_find(&machine->devices, run->mmio.phys_addr, &offset);

    if (stops_boot_timer(machine, run))
        stop_boot_timer(&machine->boot_timer);
    if (device && run->mmio.is_write)
        mirrors_remove(&machine->mirrors, &machine->vm, device);
    access_memory(device, offset, run);
}

static void report_failure(const struct vcpu *vcpu)
{
    const struct kvm_run *run = vcpu->run;
    struct error err;

    if (vcpu->run_errno == EAGAIN)
        error_record(&err, 0, "KVM cannot start its worker thread; raise the limit on tasks");
    else if (vcpu->run_errno)
        error_record(&err, 0, "KVM_RUN failed: %s", strerror(vcpu->run_errno));
    else if (run->exit_reason == KVM_EXIT_INTERNAL_ERROR)
        error_record(&err, 0, "KVM cannot emulate it (internal error %u)", run->internal.suberror);
    else if (run->exit_reason == KVM_EXIT_FAIL_ENTRY)
        error_record(&err, 0, "the processor refused its state (reason %#llx)",
                     run->fail_entry.hardware_entry_failure_reason);
    else
        error_record(&err, 0, "KVM gave the unexpected exit %u", run->exit_reason);
    log_error("cannot run vCPU %u: %s", vcpu->index, err.message);
}

bool exit_handle_on_main(void *context, struct vcpu *vcpu)
{
    struct machine *machine = context;
    struct kvm_run *run = vcpu->run;
    uint32_t reason = vcpu->run_errno ? KVM_EXIT_UNKNOWN : run->exit_reason;

    if (reason == KVM_EXIT_MMIO) {
        access_memory_on_main(machine, run);
        return true;
    }
    if (reason == KVM_EXIT_IO && !find_ending(run)) {
        access_keyboard(machine, run);
        return true;
    }
    if (machine->state != MACHINE_RUNNING)
        return false;
    if (reason == KVM_EXIT_IO || reason == KVM_EXIT_SHUTDOWN) {
        log_info("%s", reason == KVM_EXIT_IO ? find_ending(run) : rebooted);
        machine->counts[MACHINE_KEYBOARD_RESETS] += reason == KVM_EXIT_IO && is_for_keyboard(run);
        machine->state = MACHINE_ENDED;
    } else {
        report_failure(vcpu);
        machine->counts[MACHINE_VCPU_FAILURES]++;
        machine->state = MACHINE_FAILED;
    }
    return false;
}

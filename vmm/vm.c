#include "vmm/vm.h"

#include <errno.h>
#include <fcntl.h>

#include "vmm/paths.h"
#include "vmm/x86/layout.h"

#define PIT_MODE_UNSET 0xff
#define RAM_SLOTS 2

/* The page numbers at which KVM's memory slots start and end. */
static const uint64_t slot_edges[] = {0, MEMORY_HOLE_START / PAGE_BYTES, UINT64_MAX};

static const uint32_t chips[] = {KVM_IRQCHIP_PIC_MASTER, KVM_IRQCHIP_PIC_SLAVE, KVM_IRQCHIP_IOAPIC};

int kvm_call(int fd, unsigned long request, uintptr_t argument, const char *name, struct error *err)
{
    int result = (int)TEMP_FAILURE_RETRY(ioctl(fd, request, argument));

    return result < 0 ? error_errno(err, "%s failed", name) : result;
}

int kvm_open(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = path_open(path, O_RDWR, err);

    if (fd < 0) {
        error_record_context(err, "%s", path);
        return error_hint(err, "run \"dayfly doctor\"");
    }
    if (ioctl(fd, KVM_CHECK_EXTENSION, KVM_CAP_IMMEDIATE_EXIT) <= 0)
        return error_set(err, ENOTSUP, "%s is not KVM, or its kernel is too old", path);
    return fd_take(&fd);
}

int vm_capability(const struct vm *vm, int capability)
{
    int value = ioctl(vm->fd, KVM_CHECK_EXTENSION, capability);

    return MAX(value, 0);
}

static int set_slots(const struct vm *vm, const struct guest_memory *memory, uint32_t flags,
                     struct error *err)
{
    uint64_t low = memory_low_size(memory);
    struct kvm_userspace_memory_region slots[] = {
        {.slot = 0, .flags = flags, .memory_size = low, .userspace_addr = (uintptr_t)memory->host},
        {.slot = 1,
         .flags = flags,
         .guest_phys_addr = MEMORY_HOLE_END,
         .memory_size = memory->size - low,
         .userspace_addr = (uintptr_t)memory->host + low},
    };

    for (size_t i = 0; i < ARRAY_LEN(slots) && slots[i].memory_size > 0; i++)
        TRY(KVM_CALL(vm->fd, KVM_SET_USER_MEMORY_REGION, &slots[i], err));
    return 0;
}

/* Disables the PMU, because no CPUID bit hides AMD's four oldest counters. The ioctl fails before
 * Linux 5.18, and on a host that gives guests no counters. */
static void remove_performance_counters(const struct vm *vm)
{
    struct kvm_enable_cap none = {.cap = KVM_CAP_PMU_CAPABILITY, .args = {KVM_PMU_CAP_DISABLE}};

    ioctl(vm->fd, KVM_ENABLE_CAP, &none);
}

int vm_create(struct vm *vm, int kvm, struct error *err)
{
    *vm = (struct vm){.kvm = kvm, .fd = KVM_CALL(kvm, KVM_CREATE_VM, 0, err)};
    TRY(vm->fd);
    remove_performance_counters(vm);
    return 0;
}

/* Memory slots are added before the irqchip. After it, each would wait for a grace period. */
int vm_add_memory_and_irqchip(const struct vm *vm, const struct guest_memory *memory,
                              enum dirty_log log, struct error *err)
{
    struct kvm_enable_cap cleared_by_hand = {.cap = KVM_CAP_MANUAL_DIRTY_LOG_PROTECT2,
                                             .args = {KVM_DIRTY_LOG_MANUAL_PROTECT_ENABLE}};

    if (log != DIRTY_LOG_NEVER)
        TRY(KVM_CALL(vm->fd, KVM_ENABLE_CAP, &cleared_by_hand, err));
    TRY(set_slots(vm, memory, log == DIRTY_LOG_NOW ? KVM_MEM_LOG_DIRTY_PAGES : 0, err));
    TRY(KVM_CALL(vm->fd, KVM_SET_TSS_ADDR, LAYOUT_KVM_TSS, err));
    return KVM_CALL(vm->fd, KVM_CREATE_IRQCHIP, 0, err);
}

int vm_start_log(const struct vm *vm, const struct guest_memory *memory, struct error *err)
{
    return set_slots(vm, memory, KVM_MEM_LOG_DIRTY_PAGES, err);
}

void vm_close(struct vm *vm)
{
    fd_close(&vm->fd);
}

int vm_read_log(const struct vm *vm, struct bitmap *pages, struct error *err)
{
    for (uint32_t slot = 0; slot_edges[slot] < pages->bits; slot++) {
        struct kvm_dirty_log log = {slot, .dirty_bitmap = pages->words + slot_edges[slot] / 64};

        TRY(KVM_CALL(vm->fd, KVM_GET_DIRTY_LOG, &log, err));
    }
    return 0;
}

void vm_clear_log(const struct vm *vm, const struct bitmap *pages, uint64_t first, uint64_t end)
{
    for (uint32_t slot = 0; slot_edges[slot] < end; slot++) {
        uint64_t start = MAX(first, slot_edges[slot]), stop = MIN(end, slot_edges[slot + 1]);
        struct kvm_clear_dirty_log log = {slot, (uint32_t)(stop - start), start - slot_edges[slot],
                                          .dirty_bitmap = pages->words + start / 64};

        if (start < stop)
            ioctl(vm->fd, KVM_CLEAR_DIRTY_LOG, &log);
    }
}

int vm_add_timer(struct vm *vm, struct error *err)
{
    struct kvm_pit_config config = {.flags = KVM_PIT_SPEAKER_DUMMY};

    TRY(KVM_CALL(vm->fd, KVM_CREATE_PIT2, &config, err));
    vm->has_timer = true;
    return 0;
}

int vm_wire_interrupt(const struct vm *vm, int fd, unsigned line, struct error *err)
{
    struct kvm_irqfd wire = {.fd = (uint32_t)fd, .gsi = line};

    return KVM_CALL(vm->fd, KVM_IRQFD, &wire, err);
}

int vm_wire_doorbell(const struct vm *vm, int fd, uint64_t address, struct error *err)
{
    struct kvm_ioeventfd wire = {.addr = address, .len = sizeof(uint32_t), .fd = fd};

    return KVM_CALL(vm->fd, KVM_IOEVENTFD, &wire, err);
}

int vm_set_device_page(const struct vm *vm, unsigned number, uint64_t address, void *page)
{
    struct kvm_userspace_memory_region slot = {RAM_SLOTS + number, 0, address,
                                               page ? PAGE_BYTES : 0, (uintptr_t)page};

    return (int)TEMP_FAILURE_RETRY(ioctl(vm->fd, KVM_SET_USER_MEMORY_REGION, &slot));
}

int vm_pulse(const struct vm *vm, unsigned line, struct error *err)
{
    struct kvm_irq_level high = {.irq = line, .level = 1};
    struct kvm_irq_level low = {.irq = line, .level = 0};

    TRY(KVM_CALL(vm->fd, KVM_IRQ_LINE, &high, err));
    return KVM_CALL(vm->fd, KVM_IRQ_LINE, &low, err);
}

/* A PIT costs a kernel thread, so one that the guest never programmed is left out. */
static int save_timer(const struct vm *vm, struct state_writer *writer, struct error *err)
{
    struct kvm_pit_state2 timer = {0};

    if (!vm->has_timer)
        return 0;
    TRY(KVM_CALL(vm->fd, KVM_GET_PIT2, &timer, err));
    if (timer.channels[0].mode != PIT_MODE_UNSET || timer.channels[2].mode != PIT_MODE_UNSET)
        state_put(writer, "PIT2", &timer, sizeof timer);
    return 0;
}

int vm_save(const struct vm *vm, struct state_writer *writer, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(chips); i++) {
        struct kvm_irqchip chip = {.chip_id = chips[i]};

        TRY(KVM_CALL(vm->fd, KVM_GET_IRQCHIP, &chip, err));
        state_put(writer, "CHIP", &chip, sizeof chip);
    }
    return save_timer(vm, writer, err);
}

static int restore_timer(struct vm *vm, struct state_reader *reader, struct error *err)
{
    struct kvm_pit_state2 timer;

    if (!state_next_is(reader, "PIT2"))
        return 0;
    TRY(state_get(reader, "PIT2", &timer, sizeof timer, err));
    TRY(vm_add_timer(vm, err));
    return KVM_CALL(vm->fd, KVM_SET_PIT2, &timer, err);
}

int vm_restore(struct vm *vm, struct state_reader *reader, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(chips); i++) {
        struct kvm_irqchip chip;

        TRY(state_get(reader, "CHIP", &chip, sizeof chip, err));
        TRY(KVM_CALL(vm->fd, KVM_SET_IRQCHIP, &chip, err));
    }
    return restore_timer(vm, reader, err);
}

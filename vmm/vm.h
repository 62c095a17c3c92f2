/* KVM's virtual machine: memory slots, interrupt controllers and timer. */
#pragma once

#include <linux/kvm.h>
#include <sys/ioctl.h>

#include "snapshot/state.h"
#include "virtio/memory.h"

/* Makes an ioctl, and puts the request's name in the error if it fails. */
#define KVM_CALL(fd, request, argument, err) \
    kvm_call(fd, request, (uintptr_t)(argument), #request, err)
int kvm_call(int fd, unsigned long request, uintptr_t argument, const char *name,
             struct error *err);

struct vm {
    int kvm; /* borrowed */
    int fd;
    bool has_timer;
};

/* Opens the KVM device at `path`, which may be a descriptor. */
int kvm_open(const char *path, struct error *err);

/* Returns the capability's value, or 0 if KVM lacks it. */
int vm_capability(const struct vm *vm, int capability);

int vm_create(struct vm *vm, int kvm, struct error *err);

/* When KVM starts to log each page that the guest writes. From then on, it maps only small pages.
 */
enum dirty_log {
    DIRTY_LOG_NEVER,
    DIRTY_LOG_NOW,
    DIRTY_LOG_LATER, /* at vm_start_log */
};

int vm_add_memory_and_irqchip(const struct vm *vm, const struct guest_memory *memory,
                              enum dirty_log log, struct error *err);
int vm_start_log(const struct vm *vm, const struct guest_memory *memory, struct error *err);
void vm_close(struct vm *vm);

/* Copies KVM's dirty log into `pages`, which has a bit for each page. The log is not cleared. */
int vm_read_log(const struct vm *vm, struct bitmap *pages, struct error *err);
/* Clears from the dirty log the pages in [first, end) that are set in `pages`. Both bounds must be
 * multiples of 64. A failure is harmless, since the pages just count as written again. */
void vm_clear_log(const struct vm *vm, const struct bitmap *pages, uint64_t first, uint64_t end);

/* Adds the PIT. Only a kernel that ignores ACPI uses it. */
int vm_add_timer(struct vm *vm, struct error *err);

/* Registers an irqfd, so that signalling `fd` pulses the interrupt line. */
int vm_wire_interrupt(const struct vm *vm, int fd, unsigned line, struct error *err);
/* Registers an ioeventfd, so that a guest's write to `address` signals `fd` inside the kernel. */
int vm_wire_doorbell(const struct vm *vm, int fd, uint64_t address, struct error *err);
/* Backs a page of a device's registers with memory, or stops doing so if `page` is NULL. Each such
 * page needs its own `number`. Returns -1 with errno set on failure. */
int vm_set_device_page(const struct vm *vm, unsigned number, uint64_t address, void *page);
int vm_pulse(const struct vm *vm, unsigned line, struct error *err);

int vm_save(const struct vm *vm, struct state_writer *writer, struct error *err);
/* Restores the irqchip and the PIT. Restore the vCPUs first, because a pending interrupt is
 * delivered to them. */
int vm_restore(struct vm *vm, struct state_reader *reader, struct error *err);

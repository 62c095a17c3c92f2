/* KVM's virtual machine: memory slots, interrupt controllers and timer. */
#pragma once

#include <linux/kvm.h>
#include <sys/ioctl.h>

#include "snapshot/state.h"
#include "virtio/memory.h"

/* An ioctl whose failure is reported under its name. */
#define KVM_CALL(fd, request, argument, err) \
    kvm_call(fd, request, (uintptr_t)(argument), #request, err)
int kvm_call(int fd, unsigned long request, uintptr_t argument, const char *name,
             struct error *err);

struct vm {
    int kvm; /* borrowed */
    int fd;
    bool has_timer;
};

/* Opens /dev/kvm, or the descriptor that stands for it. */
int kvm_open(const char *path, struct error *err);

/* 0 if KVM lacks it. */
int vm_capability(const struct vm *vm, int capability);

int vm_create(struct vm *vm, int kvm, struct error *err);
/* Adds memory and the irqchip. With `logged`, KVM notes each page that the guest writes. */
int vm_furnish(const struct vm *vm, const struct guest_memory *memory, bool logged,
               struct error *err);
void vm_close(struct vm *vm);

/* `pages` has a bit for each page of memory. Reading leaves the log as it is. */
int vm_read_log(const struct vm *vm, struct bitmap *pages, struct error *err);
/* Takes those of `pages` from `first` to `end`, both multiples of 64, out of the log. If that
 * fails, they only count as written again. */
void vm_clear_log(const struct vm *vm, const struct bitmap *pages, uint64_t first, uint64_t end);

/* The PIT, which only a kernel that ignores ACPI uses. */
int vm_add_timer(struct vm *vm, struct error *err);

/* Raising `fd` then pulses the interrupt line. */
int vm_wire_interrupt(const struct vm *vm, int fd, unsigned line, struct error *err);
/* A guest's write to `address` then raises `fd`, without leaving the kernel. */
int vm_wire_doorbell(const struct vm *vm, int fd, uint64_t address, struct error *err);
int vm_pulse(const struct vm *vm, unsigned line, struct error *err);

int vm_save(const struct vm *vm, struct state_writer *writer, struct error *err);
/* The vCPUs must be restored first: a pending interrupt is delivered to them. */
int vm_restore(struct vm *vm, struct state_reader *reader, struct error *err);

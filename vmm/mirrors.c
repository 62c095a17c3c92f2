#include "vmm/mirrors.h"

#include <linux/virtio_ids.h>
#include <sys/mman.h>

#include "vmm/windows.h"

/* Making a mirror costs about as much as it saves in this many interrupts. */
#define BUSY_INTERRUPTS 64

static unsigned index_of(const struct device *device)
{
    return device->line - IRQ_VIRTIO;
}

static uint32_t *register_in(uint8_t *page, uint64_t offset)
{
    return (uint32_t *)(page + offset - WINDOW_SPLIT);
}

static int place(const struct vm *vm, const struct device *device, uint8_t *page)
{
    unsigned index = index_of(device);

    return vm_set_device_page(vm, index,
                              window_address(windows_lay_out(true), index) + WINDOW_SPLIT, page);
}

/* The device works the same if this fails. */
static uint8_t *make_mirror(const struct vm *vm, struct device *device)
{
    uint8_t *page =
        mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (page == MAP_FAILED)
        return NULL;
    for (uint64_t offset = WINDOW_SPLIT; offset < VIRTIO_MMIO_CONFIG + DEVICE_CONFIG_MAX;
         offset += sizeof(uint32_t))
        mmio_read(device, offset, register_in(page, offset), sizeof(uint32_t));
    *register_in(page, VIRTIO_MMIO_INTERRUPT_STATUS) = VIRTIO_MMIO_INT_VRING;
    if (place(vm, device, page) == 0)
        return page;
    munmap(page, PAGE_BYTES);
    return NULL;
}

/* Returns the status register as the guest has left it. */
static uint32_t drop_mirror(struct mirror *mirror, const struct vm *vm, const struct device *device)
{
    place(vm, device, NULL);

    uint32_t status = *register_in(mirror->page, VIRTIO_MMIO_STATUS);
    munmap(mirror->page, PAGE_BYTES);
    *mirror = (struct mirror){0};
    return status;
}

void mirrors_note_interrupt(struct mirrors *mirrors, const struct vm *vm, struct device *device)
{
    struct mirror *mirror = &mirrors->each[index_of(device)];
    bool is_for_buffers = !(atomic_load(&device->interrupt_status) & VIRTIO_MMIO_INT_CONFIG);

    if (mirror->page && !is_for_buffers)
        drop_mirror(mirror, vm, device);
    else if (is_for_buffers && device->ops->id == VIRTIO_ID_BLOCK &&
             ++mirror->interrupts == BUSY_INTERRUPTS)
        mirror->page = make_mirror(vm, device);
}

void mirrors_remove(struct mirrors *mirrors, const struct vm *vm, struct device *device)
{
    struct mirror *mirror = &mirrors->each[index_of(device)];

    if (!mirror->page)
        return;

    uint32_t status = drop_mirror(mirror, vm, device);
    if (status != device->registers.status) {
        device_set_status(device, 0);
        device_set_status(device, status);
    }
}

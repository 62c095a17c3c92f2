#include "tests/unit/fakes/driver.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "tests/unit/fakes/files.h"

/* The descriptor table, the available ring and the used ring have a page each. */
#define RINGS_SIZE (3 * PAGE_BYTES)
#define SETTLE_TURNS_MAX 100000

static void place_queue(struct driver *driver, struct driver_queue *queue)
{
    uint64_t start = driver_allocate(driver, NULL, RINGS_SIZE);

    queue->layout = (struct queue_layout){start, start + PAGE_BYTES, start + 2 * PAGE_BYTES,
                                          QUEUE_SIZE_MAX, true};
    queue->ring = (struct vring){QUEUE_SIZE_MAX, driver_at(driver, queue->layout.descriptors),
                                 driver_at(driver, queue->layout.available),
                                 driver_at(driver, queue->layout.used)};
}

static void on_pulse(void *driver, unsigned line)
{
    (void)line;
    ((struct driver *)driver)->interrupted = true;
}

void driver_open(struct driver *driver, uint64_t memory_size)
{
    uint8_t *area =
        mmap(NULL, memory_size + 2 * PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct error err;

    MUST(area != MAP_FAILED);
    MUST(mprotect(area + PAGE_BYTES, memory_size, PROT_READ | PROT_WRITE) == 0);
    *driver = (struct driver){.memory = {area + PAGE_BYTES, memory_size},
                              .host = {&driver->memory, &driver->loop, {on_pulse, driver}}};
    MUST(loop_open(&driver->loop, &err) == 0);
    for (unsigned i = 0; i < DEVICE_QUEUES_MAX; i++)
        place_queue(driver, &driver->queues[i]);
}

void driver_close(struct driver *driver)
{
    if (driver->device)
        device_destroy(driver->device);
    loop_close(&driver->loop);
    munmap(driver->memory.host - PAGE_BYTES, driver->memory.size + 2 * PAGE_BYTES);
}

uint32_t driver_get(struct driver *driver, uint64_t offset)
{
    uint32_t value;

    mmio_read(driver->device, offset, &value, sizeof value);
    return value;
}

void driver_set(struct driver *driver, uint64_t offset, uint32_t value)
{
    mmio_write(driver->device, offset, &value, sizeof value);
}

static void set_address(struct driver *driver, uint64_t offset, uint64_t address)
{
    driver_set(driver, offset, (uint32_t)address);
    driver_set(driver, offset + sizeof(uint32_t), (uint32_t)(address >> 32));
}

static void add_status(struct driver *driver, uint32_t bits)
{
    driver_set(driver, VIRTIO_MMIO_STATUS, driver_get(driver, VIRTIO_MMIO_STATUS) | bits);
}

static void start_queue(struct driver *driver, unsigned index)
{
    struct driver_queue *queue = &driver->queues[index];

    memset(queue->ring.desc, 0, RINGS_SIZE);
    queue->next_descriptor = queue->next_used = queue->notified = 0;
    driver_set(driver, VIRTIO_MMIO_QUEUE_SEL, index);
    driver_set(driver, VIRTIO_MMIO_QUEUE_NUM, queue->layout.size);
    set_address(driver, VIRTIO_MMIO_QUEUE_DESC_LOW, queue->layout.descriptors);
    set_address(driver, VIRTIO_MMIO_QUEUE_AVAIL_LOW, queue->layout.available);
    set_address(driver, VIRTIO_MMIO_QUEUE_USED_LOW, queue->layout.used);
    driver_set(driver, VIRTIO_MMIO_QUEUE_READY, queue->layout.ready);
}

void driver_start(struct driver *driver, uint64_t features)
{
    driver->features = features;
    driver_set(driver, VIRTIO_MMIO_STATUS, 0);
    add_status(driver, VIRTIO_CONFIG_S_ACKNOWLEDGE | VIRTIO_CONFIG_S_DRIVER);
    for (uint32_t page = 0; page < 2; page++) {
        driver_set(driver, VIRTIO_MMIO_DRIVER_FEATURES_SEL, page);
        driver_set(driver, VIRTIO_MMIO_DRIVER_FEATURES, (uint32_t)(features >> 32 * page));
    }
    add_status(driver, VIRTIO_CONFIG_S_FEATURES_OK);
    for (unsigned i = 0; i < driver->device->ops->queue_count; i++)
        start_queue(driver, i);
    add_status(driver, VIRTIO_CONFIG_S_DRIVER_OK);
    loop_settle(&driver->loop);
}

bool driver_needs_reset(struct driver *driver)
{
    return driver_get(driver, VIRTIO_MMIO_STATUS) & VIRTIO_CONFIG_S_NEEDS_RESET;
}

uint64_t driver_allocate(struct driver *driver, const void *data, size_t size)
{
    uint64_t address = driver->allocated;

    driver->allocated += ALIGN_UP(size, 16);
    MUST(driver->allocated <= driver->memory.size);
    if (data)
        memcpy(driver_at(driver, address), data, size);
    return address;
}

void *driver_at(struct driver *driver, uint64_t address)
{
    MUST(address <= driver->memory.size);
    return driver->memory.host + address;
}

uint16_t driver_add(struct driver *driver, unsigned queue, const struct vring_desc *parts,
                    size_t count)
{
    uint16_t *next = &driver->queues[queue].next_descriptor;
    uint16_t head = *next;

    for (size_t i = 0; i < count; i++) {
        struct vring_desc *descriptor = &driver->queues[queue].ring.desc[*next];

        *next = (*next + 1) % QUEUE_SIZE_MAX;
        *descriptor = parts[i];
        if (i + 1 < count) {
            descriptor->flags |= VRING_DESC_F_NEXT;
            descriptor->next = *next;
        }
    }
    driver_offer(driver, queue, head);
    return head;
}

void driver_offer(struct driver *driver, unsigned queue, uint16_t head)
{
    struct vring_avail *available = driver->queues[queue].ring.avail;

    available->ring[available->idx++ % QUEUE_SIZE_MAX] = head;
}

void driver_kick(struct driver *driver, unsigned queue)
{
    struct driver_queue *own = &driver->queues[queue];
    uint16_t added = own->ring.avail->idx;
    uint16_t event;

    memcpy(&event, &own->ring.used->ring[QUEUE_SIZE_MAX], sizeof event);
    if (!(driver->features & FEATURE(VIRTIO_RING_F_EVENT_IDX)) ||
        vring_need_event(event, added, own->notified))
        driver_set(driver, VIRTIO_MMIO_QUEUE_NOTIFY, queue);
    own->notified = added;
    loop_settle(&driver->loop);
}

void loop_settle(struct loop *loop)
{
    struct pollfd due = {.fd = loop->fd, .events = POLLIN};

    for (unsigned turns = 0; poll(&due, 1, 0) != 0; turns++) {
        MUST(turns < SETTLE_TURNS_MAX);
        loop_turn(loop, 0);
    }
}

const struct vring_used_elem *driver_take(struct driver *driver, unsigned queue)
{
    struct driver_queue *own = &driver->queues[queue];

    if (own->next_used == own->ring.used->idx)
        return NULL;
    return &own->ring.used->ring[own->next_used++ % QUEUE_SIZE_MAX];
}

const struct vring_used_elem *driver_await(struct driver *driver, unsigned queue)
{
    const struct vring_used_elem *used;

    while (!(used = driver_take(driver, queue)))
        loop_turn(&driver->loop, NEVER);
    return used;
}

uint32_t driver_take_interrupt(struct driver *driver)
{
    if (!driver->interrupted)
        return 0;
    driver->interrupted = false;

    uint32_t causes = driver_get(driver, VIRTIO_MMIO_INTERRUPT_STATUS);
    driver_set(driver, VIRTIO_MMIO_INTERRUPT_ACK, causes);
    return causes;
}

struct state_reader driver_save(struct driver *driver)
{
    struct state_writer writer = {0};

    device_quiesce(driver->device);
    device_save(driver->device, &writer);
    device_destroy(driver->device);
    driver->device = NULL;
    return state_reread(&writer);
}

int driver_restore(struct driver *driver, struct state_reader *saved, struct error *err)
{
    AUTO(state_reader_free) struct state_reader reader = *saved;

    *saved = (struct state_reader){0};
    TRY(device_restore(driver->device, &reader, err));
    TRY(state_expect_end(&reader, err));
    device_serve(driver->device);
    loop_settle(&driver->loop);
    return 0;
}

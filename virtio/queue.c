#include "virtio/queue.h"

#include <linux/virtio_config.h>
#include <stdatomic.h>

static bool refuse(struct queue *queue, const char *fault)
{
    queue->fault = fault;
    return false;
}

static void *translate_ring(struct guest_memory *memory, uint64_t address, uint64_t size,
                            uint64_t alignment, enum access access)
{
    return address % alignment ? NULL : memory_translate(memory, address, size, access);
}

static uint64_t used_size(uint64_t size)
{
    return sizeof(struct vring_used) + size * sizeof(struct vring_used_elem) + sizeof(uint16_t);
}

bool queue_activate(struct queue *queue, struct guest_memory *memory,
                    const struct queue_layout *layout, uint64_t features, uint16_t position)
{
    uint64_t size = layout->size;

    *queue = (struct queue){
        .memory = memory,
        .next_available = position,
        .next_used = position,
        .signalled = position,
        .event_index = features >> VIRTIO_RING_F_EVENT_IDX & 1,
        .indirect = features >> VIRTIO_RING_F_INDIRECT_DESC & 1,
    };
    if (size == 0 || size > QUEUE_SIZE_MAX || !powerof2(size))
        return refuse(queue, "a queue has a bad size");

    /* Each ring ends with the other side's event index. */
    uint64_t available_size = sizeof(struct vring_avail) + (size + 1) * sizeof(uint16_t);

    queue->descriptors =
        translate_ring(memory, layout->descriptors, size * sizeof(struct vring_desc),
                       VRING_DESC_ALIGN_SIZE, ACCESS_READ);
    queue->available = translate_ring(memory, layout->available, available_size,
                                      VRING_AVAIL_ALIGN_SIZE, ACCESS_READ);
    queue->used =
        translate_ring(memory, layout->used, used_size(size), VRING_USED_ALIGN_SIZE, ACCESS_WRITE);
    if (!queue->descriptors || !queue->available || !queue->used)
        return refuse(queue, "a ring is misaligned or outside memory");
    queue->size = (uint16_t)size;
    return true;
}

void queue_mark_ring(struct queue *queue)
{
    if (queue->size > 0)
        memory_mark(queue->memory, queue->used, used_size(queue->size));
}

/* Copies a descriptor. The guest may be rewriting it, so each field is read only once. An indirect
 * table need not be aligned. */
static struct vring_desc read_descriptor(const volatile void *table, uint32_t index)
{
    const volatile struct __attribute__((packed)) {
        uint64_t address;
        uint32_t length;
        uint16_t flags, next;
    } *entries = table;

    return (struct vring_desc){entries[index].address, entries[index].length, entries[index].flags,
                               entries[index].next};
}

static bool add_buffer(struct queue *queue, struct chain *chain, struct vring_desc descriptor)
{
    bool writable = descriptor.flags & VRING_DESC_F_WRITE;
    struct buffers *side = writable ? &chain->writable : &chain->readable;

    if (!writable && chain->writable.count > 0)
        return refuse(queue, "a readable buffer follows a writable one");
    if (descriptor.len == 0)
        return true;

    void *data = memory_translate(queue->memory, descriptor.addr, descriptor.len,
                                  writable ? ACCESS_WRITE : ACCESS_READ);
    if (!data)
        return refuse(queue, "a buffer lies outside memory");
    if (chain->readable.size + chain->writable.size + descriptor.len > UINT32_MAX)
        return refuse(queue, "a chain is larger than 4 GiB");

    chain->parts[chain->readable.count + chain->writable.count] =
        (struct iovec){data, descriptor.len};
    side->count++;
    side->size += descriptor.len;
    chain->writable.parts = chain->parts + chain->readable.count;
    return true;
}

static bool walk_chain(struct queue *queue, struct chain *chain)
{
    const volatile void *table = queue->descriptors;
    uint32_t table_size = queue->size;
    uint32_t index = chain->head;
    bool may_go_indirect = queue->indirect;

    chain->readable = chain->writable = (struct buffers){.parts = chain->parts};
    for (unsigned buffers = 0; buffers < QUEUE_SIZE_MAX;) {
        if (index >= table_size)
            return refuse(queue, "a descriptor index is out of range");

        struct vring_desc descriptor = read_descriptor(table, index);
        if (descriptor.flags & VRING_DESC_F_INDIRECT) {
            table = memory_translate(queue->memory, descriptor.addr, descriptor.len, ACCESS_READ);
            if (!may_go_indirect || !table || descriptor.len % sizeof descriptor != 0 ||
                descriptor.flags & VRING_DESC_F_NEXT)
                return refuse(queue, "an indirect table is bad or not allowed there");
            may_go_indirect = false;
            table_size = descriptor.len / sizeof descriptor;
            index = 0;
            continue;
        }
        if (!add_buffer(queue, chain, descriptor))
            return false;
        if (!(descriptor.flags & VRING_DESC_F_NEXT))
            return true;
        index = descriptor.next;
        buffers++;
    }
    return refuse(queue, "a chain loops or is too long");
}

/* The guest adds a chain and then reads the event index. The device writes the event index and then
 * looks for a chain. With a full fence on each side, either the guest notifies or the device sees
 * the chain. */
static uint16_t request_notification(struct queue *queue, uint16_t position)
{
    volatile uint16_t *event = (volatile uint16_t *)&queue->used->ring[queue->size];

    /* An idle restored queue already holds this value, and a store would cause a page copy. */
    if (queue->event_index && *event != position)
        *event = position;
    atomic_thread_fence(memory_order_seq_cst);
    return queue->available->idx;
}

bool queue_pop(struct queue *queue, struct chain *chain)
{
    if (queue->size == 0 || queue->fault)
        return false;

    uint16_t end = queue->available->idx;
    if (end == queue->next_available)
        end = request_notification(queue, end);
    if (end == queue->next_available)
        return false;
    if ((uint16_t)(end - queue->next_available) > queue->size)
        return refuse(queue, "the available index ran ahead of the ring");

    atomic_thread_fence(memory_order_acquire);
    chain->head = queue->available->ring[queue->next_available % queue->size];
    if (!walk_chain(queue, chain))
        return false;
    queue->next_available++;
    return true;
}

void queue_unpop(struct queue *queue)
{
    queue->next_available--;
}

bool queue_read_again(struct queue *queue, uint16_t head, struct chain *chain)
{
    chain->head = head;
    return queue->size > 0 && !queue->fault && walk_chain(queue, chain);
}

void queue_skip(struct queue *queue, uint16_t count)
{
    queue->next_available += count;
}

void queue_push(struct queue *queue, uint16_t head, uint32_t written)
{
    volatile struct vring_used_elem *entry = &queue->used->ring[queue->next_used % queue->size];

    entry->id = head;
    entry->len = written;
    atomic_thread_fence(memory_order_release);
    queue->used->idx = ++queue->next_used;
}

uint16_t queue_watch_additions(struct queue *queue)
{
    return queue->size ? request_notification(queue, queue->available->idx) : 0;
}

bool queue_take_interrupt(struct queue *queue)
{
    uint16_t before = queue->signalled;

    if (before == queue->next_used)
        return false;
    queue->signalled = queue->next_used;
    atomic_thread_fence(memory_order_seq_cst);
    if (queue->event_index)
        return vring_need_event(queue->available->ring[queue->size], queue->next_used, before);
    return !(queue->available->flags & VRING_AVAIL_F_NO_INTERRUPT);
}

/* A split virtqueue (virtio 1.2, section 2.7), from the device's side. */
#pragma once

#include <linux/virtio_ring.h>

#include "virtio/buffers.h"
#include "virtio/memory.h"

/* The largest queue size. It is also the most buffers in one chain, including indirect ones. */
#define QUEUE_SIZE_MAX 256

/* The queue's size and addresses, as the driver set them. It is stored in snapshots. */
struct queue_layout {
    uint64_t descriptors, available, used;
    uint32_t size;
    uint32_t ready;
};

struct queue {
    struct guest_memory *memory;
    const volatile struct vring_desc *descriptors;
    const volatile struct vring_avail *available;
    volatile struct vring_used *used;
    uint16_t size; /* 0 until activated */
    uint16_t next_available, next_used;
    uint16_t signalled; /* `next_used` when an interrupt was last considered */
    bool event_index, indirect;
    const char *fault; /* what the guest did wrong; once it is set, queue_pop returns false */
};

/* One request. `readable` and `writable` point into `parts`, so a chain must not be moved. */
struct chain {
    uint16_t head;
    struct buffers readable, writable;
    struct iovec parts[QUEUE_SIZE_MAX];
};

/* Validates the layout and copies it into the queue. `position` is 0 except on a restore. */
bool queue_activate(struct queue *queue, struct guest_memory *memory,
                    const struct queue_layout *layout, uint64_t features, uint16_t position);

/* Marks the used ring as dirty. The ring is translated only once, at activation, so later writes do
 * not mark it. */
void queue_mark_ring(struct queue *queue);

/* Takes the next chain. If there is none, it asks the guest to notify when it adds one. */
bool queue_pop(struct queue *queue, struct chain *chain);

/* Puts back the chain that was popped last. */
void queue_unpop(struct queue *queue);

/* Reads a chain that was popped earlier, and has not been pushed. */
bool queue_read_again(struct queue *queue, uint16_t head, struct chain *chain);

/* After a restore, skips `count` chains that had been popped but not pushed before the save. */
void queue_skip(struct queue *queue, uint16_t count);

/* Returns a chain to the guest, with `written` bytes in it. */
void queue_push(struct queue *queue, uint16_t head, uint32_t written);

/* Asks the guest to notify when it next adds a chain, even if other chains are still waiting.
 * Returns the number of chains that it has ever added, modulo 2^16. */
uint16_t queue_watch_additions(struct queue *queue);

/* Returns true once for each batch of pushes for which the guest wants an interrupt. */
bool queue_take_interrupt(struct queue *queue);

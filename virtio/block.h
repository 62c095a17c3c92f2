/* virtio-blk, backed by a stack of layers. */
#pragma once

#include "snapshot/stack.h"
#include "virtio/device.h"

#define BLOCK_SECTOR_SIZE 512
/* A larger request fails with an I/O error. A guest that obeys the advertised segment limits never
 * sends one. */
#define BLOCK_REQUEST_MAX (32 * MIB)

enum {
    BLOCK_READS = COUNTERS_OF_KIND,
    BLOCK_READ_BYTES,
    BLOCK_WRITES,
    BLOCK_WRITTEN_BYTES,
    BLOCK_FLUSHES,
    BLOCK_FAILURES,
    BLOCK_UNSUPPORTED,
};

/* A larger discard fails with an I/O error. Discards run on the event loop, so must be short. */
#define BLOCK_DISCARD_MAX DEVICE_TURN_BYTES

/* On a drive with a top, a write waits if the host's disk has no space for it. */
struct space_options {
    uint64_t reserve;      /* in bytes; see reserve.h */
    const int *full_event; /* borrowed, or NULL; see backlog.h */
};

struct block_options {
    const char *id; /* the disk's serial number in the guest; up to 20 bytes are used */
    bool read_only;
    bool flush;    /* offer flushes to the guest, and pass them on to the host's disk */
    bool io_uring; /* if the host forbids it, the drive warns and uses plain system calls */
    struct space_options space;
};

/* Takes ownership of `*stack` and leaves the caller's struct closed, even if it fails. */
int block_create(const struct device_host *host, struct stack *stack,
                 const struct block_options *options, struct device **created, struct error *err);

/* Quiesces the device and turns its top, if it has one, into a layer. */
int block_seal(struct device *device, struct error *err);

/* These quiesce the device, and then call stack_set_map, stack_push_top or stack_merge. */
int block_set_map(struct device *device, int map, struct error *err);
int block_push_top(struct device *device, int reader, int top, int map, struct error *err);
int block_merge(struct device *device, unsigned first, unsigned count, int merged,
                struct error *err);

/* Replaces the device's stack with `*stack`, which it then owns. Tells the guest the new size. */
void block_replace(struct device *device, struct stack *stack);

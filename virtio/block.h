/* virtio-blk over a layer stack. */
#pragma once

#include "snapshot/stack.h"
#include "virtio/device.h"

#define BLOCK_SECTOR_SIZE 512
/* A larger request fails with an I/O error. The limits that the guest is told keep it below. */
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

/* A larger discard fails too. It runs on the event loop, so it must be short. */
#define BLOCK_DISCARD_MAX DEVICE_TURN_BYTES

/* On a drive with a top, a write that finds no room on the host's disk waits until there is some.
 */
struct space_options {
    uint64_t reserve;      /* in bytes; see reserve.h */
    const int *full_event; /* borrowed, or NULL; see backlog.h */
};

struct block_options {
    const char *id; /* the disk's serial number in the guest, up to 20 bytes of it */
    bool read_only;
    bool flush;    /* offer flushes, and make them reach the host's disk */
    bool io_uring; /* falls back, with a warning, where the host forbids it */
    struct space_options space;
};

/* Takes `*stack` over and leaves it closed, even if it fails. */
int block_create(const struct device_host *host, struct stack *stack,
                 const struct block_options *options, struct device **created, struct error *err);

/* Quiesces the device and seals its top layer, if it has one. */
int block_seal(struct device *device, struct error *err);

/* Each quiesces the device, and then is as its stack_ namesake. */
int block_set_map(struct device *device, int map, struct error *err);
int block_push_top(struct device *device, int reader, int top, int map, struct error *err);
int block_merge(struct device *device, unsigned first, unsigned count, int merged,
                struct error *err);

/* Takes `*stack` over in the place of the device's, and tells the guest its size. */
void block_replace(struct device *device, struct stack *stack);

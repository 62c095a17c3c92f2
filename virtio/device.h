/* What every virtio device has, whatever its kind and its transport.
 *
 * One thread runs a device. Only `interrupt_status` is touched from others. */
#pragma once

#include <stdatomic.h>

#include "base/loop.h"
#include "snapshot/state.h"
#include "virtio/limiter.h"
#include "virtio/queue.h"

#define DEVICE_QUEUES_MAX 4
#define DEVICE_CONFIG_MAX 256
#define DEVICE_LIMITERS_MAX 2
#define DEVICE_COUNTERS_MAX 16

/* A device yields after this much work, so that it cannot starve the others. */
#define DEVICE_TURN_CHAINS QUEUE_SIZE_MAX
#define DEVICE_TURN_BYTES (8 * MIB)

#define FEATURE(bit) (UINT64_C(1) << (bit))

/* Indexes into a device's `counts`. Each kind adds its own from COUNTERS_OF_KIND. */
enum {
    COUNTER_NOTIFICATIONS,
    COUNTER_INTERRUPTS,
    COUNTER_CONFIG_CHANGES,
    COUNTER_FAULTS,
    COUNTER_HOLDS, /* one for each limiter */
    COUNTERS_OF_KIND = COUNTER_HOLDS + DEVICE_LIMITERS_MAX
};

struct device;

/* `serve` and `destroy` are required. */
struct device_ops {
    const char *name;
    uint32_t id;
    unsigned queue_count;

    /* Fills the config space, which starts as zeros. */
    void (*read_config)(struct device *device, void *config);
    /* The driver has written a word of the config space. */
    void (*write_config)(struct device *device, uint64_t offset, uint32_t value);
    /* Works on the queues: after a notification, an activation or a resume. */
    void (*serve)(struct device *device);
    /* Finishes and pushes every chain that it has popped, except those that `save` records. */
    void (*quiesce)(struct device *device);
    /* Forgets the driver. The device is quiet by then. */
    void (*reset)(struct device *device);
    void (*save)(struct device *device, struct state_writer *writer);
    /* The queues are restored by then. */
    int (*restore)(struct device *device, struct state_reader *reader, struct error *err);
    /* Frees the device and what only its kind has. */
    void (*destroy)(struct device *device);
};

/* What the driver has written. */
struct device_registers {
    uint64_t features;
    uint32_t status;
    uint32_t offered_page, features_page, queue_select;
    struct queue_layout queues[DEVICE_QUEUES_MAX];
};

struct interrupt_controller {
    void (*pulse)(void *context, unsigned line);
    void *context;
};

struct device {
    const struct device_ops *ops;
    struct guest_memory *memory;
    struct loop *loop;
    uint64_t offered;
    struct device_registers registers;
    struct queue queues[DEVICE_QUEUES_MAX];
    struct watch notification; /* an eventfd that the guest raises, for any queue */
    struct interrupt_controller controller;
    unsigned line; /* of that controller */
    _Atomic uint32_t interrupt_status;
    uint32_t config_generation;
    bool fault_logged;
    struct alarm alarm;
    struct limiter limiters[DEVICE_LIMITERS_MAX]; /* of the first queues */
    uint64_t counts[DEVICE_COUNTERS_MAX];         /* whoever reports them sets them back to 0 */
};

/* Where a device lives. */
struct device_host {
    struct guest_memory *memory;
    struct loop *loop;
    struct interrupt_controller controller;
};

/* For a device's constructor. device_destroy is safe afterwards, even if this fails. */
int device_init(struct device *device, const struct device_ops *ops, uint64_t features,
                const struct device_host *host, struct error *err);
void device_destroy(struct device *device);

/* True from the driver's DRIVER_OK until a reset or a fault. */
bool device_is_active(const struct device *device);

/* The driver's write to the status register. */
void device_set_status(struct device *device, uint32_t status);

/* Runs `serve` if the device is active, and tells the guest what came of it. */
void device_serve(struct device *device);

/* Has device_serve called on the loop's next turn. */
void device_serve_later(struct device *device);

/* The same, by the deadline at the latest. */
void device_serve_at(struct device *device, int64_t deadline);

/* queue_pop, unless the queue's limiter holds the chain back: the device is then served again once
 * it may go on. The limiter's number is the queue's. */
bool device_pop(struct device *device, unsigned queue, struct chain *chain);
void device_charge(struct device *device, unsigned queue, uint64_t bytes);

/* Puts a full bucket in the place of one of a queue's limiter. */
void device_set_bucket(struct device *device, unsigned queue, enum bucket_kind kind,
                       const struct bucket_options *options);

/* Tells the guest that the config space has changed. */
void device_announce_config(struct device *device);

/* Runs `quiesce`, and tells the guest what came of it. */
void device_quiesce(struct device *device);

/* Goes on from `registers`, and from a position in each queue. Returns what is wrong, or NULL. */
const char *device_revive(struct device *device, const uint16_t *positions,
                          uint32_t interrupt_status);

/* In device_state.c. The device must be quiet. */
void device_save(struct device *device, struct state_writer *writer);
int device_restore(struct device *device, struct state_reader *reader, struct error *err);

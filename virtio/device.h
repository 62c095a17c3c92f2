/* The code that all virtio devices share, whatever their kind and transport.
 *
 * One thread runs a device. Other threads may access only `interrupt_status`. */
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

/* Indexes into a device's `counts`. Each kind of device adds its own from COUNTERS_OF_KIND on. */
enum {
    COUNTER_NOTIFICATIONS,
    COUNTER_INTERRUPTS,
    COUNTER_CONFIG_CHANGES,
    COUNTER_FAULTS,
    COUNTER_HOLDS, /* how often a rate limiter delayed work; one for each limiter */
    COUNTERS_OF_KIND = COUNTER_HOLDS + DEVICE_LIMITERS_MAX
};

struct device;

/* The callbacks of one kind of device. Only `serve` and `destroy` are required. */
struct device_ops {
    const char *name;
    uint32_t id;
    unsigned queue_count;

    /* Fills the config space, which starts as zeros. */
    void (*read_config)(struct device *device, void *config);
    /* Handles the driver's write to a word of the config space. */
    void (*write_config)(struct device *device, uint64_t offset, uint32_t value);
    /* Processes the queues. It runs after a notification, an activation or a resume. */
    void (*serve)(struct device *device);
    /* Completes and pushes every popped chain, except those that `save` records. */
    void (*quiesce)(struct device *device);
    /* Clears the state that belongs to the driver. The device has already been quiesced. */
    void (*reset)(struct device *device);
    void (*save)(struct device *device, struct state_writer *writer);
    /* Reads what `save` wrote. The queues have already been restored. */
    int (*restore)(struct device *device, struct state_reader *reader, struct error *err);
    /* Frees the device, and the resources that are specific to its kind. */
    void (*destroy)(struct device *device);
};

/* The register values that the driver has written. */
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
    struct watch notification; /* an eventfd that the guest signals, shared by all queues */
    struct interrupt_controller controller;
    unsigned line; /* the device's interrupt line on `controller` */
    _Atomic uint32_t interrupt_status;
    uint32_t config_generation;
    bool fault_logged;
    struct alarm alarm;
    struct limiter limiters[DEVICE_LIMITERS_MAX]; /* indexed by queue */
    uint64_t counts[DEVICE_COUNTERS_MAX];         /* the code that reports them resets them to 0 */
};

/* The parts of the machine that a device uses. */
struct device_host {
    struct guest_memory *memory;
    struct loop *loop;
    struct interrupt_controller controller;
};

/* Initializes the common part of a device, for its constructor. It is safe to call device_destroy
 * afterwards, even if this fails. */
int device_init(struct device *device, const struct device_ops *ops, uint64_t features,
                const struct device_host *host, struct error *err);
void device_destroy(struct device *device);

/* Returns true from the driver's DRIVER_OK until a reset or a fault. */
bool device_is_active(const struct device *device);

/* Handles the driver's write to the status register. */
void device_set_status(struct device *device, uint32_t status);

/* Runs `serve` if the device is active, and interrupts the guest for used buffers or a fault. */
void device_serve(struct device *device);

/* Schedules device_serve for the next iteration of the event loop. */
void device_serve_later(struct device *device);

/* Schedules device_serve to run no later than `deadline`. */
void device_serve_at(struct device *device, int64_t deadline);

/* Works like queue_pop, but obeys the rate limiter that has the queue's index. If the limiter is
 * exhausted, it returns false and schedules device_serve for when work may continue. */
bool device_pop(struct device *device, unsigned queue, struct chain *chain);
void device_charge(struct device *device, unsigned queue, uint64_t bytes);

/* Replaces one bucket of a queue's rate limiter. The new bucket starts full. */
void device_set_bucket(struct device *device, unsigned queue, enum bucket_kind kind,
                       const struct bucket_options *options);

/* Tells the guest that the config space has changed. */
void device_announce_config(struct device *device);

/* Runs `quiesce`, and interrupts the guest for used buffers or a fault. */
void device_quiesce(struct device *device);

/* Reactivates a restored device from its `registers` and the saved position of each queue. Returns
 * a description of what is invalid, or NULL on success. */
const char *device_revive(struct device *device, const uint16_t *positions,
                          uint32_t interrupt_status);

/* These two are in device_state.c. Quiesce a device before saving it. */
void device_save(struct device *device, struct state_writer *writer);
int device_restore(struct device *device, struct state_reader *reader, struct error *err);

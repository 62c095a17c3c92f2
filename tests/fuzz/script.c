#include "tests/fuzz/script.h"

#define HEAP_START (SCRIPT_MEMORY / 4)
#define PARTS_MAX 4
/* A guest may keep a device busy for ever, so the loop is not turned until it is idle. */
#define TURNS 3

uint64_t script_place(struct driver *guest, const void *data, size_t size)
{
    if (guest->allocated < HEAP_START || guest->allocated + size > SCRIPT_MEMORY)
        guest->allocated = HEAP_START;
    return driver_allocate(guest, data, size);
}

static unsigned pick_queue(struct driver *guest, struct input *input)
{
    return input_number(input, 1) % guest->device->ops->queue_count;
}

/* Each part is its flags, then the size of a writable buffer or the bytes of another. */
static void add_chain(struct driver *guest, struct input *input)
{
    unsigned queue = pick_queue(guest, input);
    size_t count = 1 + input_number(input, 1) % PARTS_MAX;
    struct vring_desc parts[PARTS_MAX];

    for (size_t i = 0; i < count; i++) {
        uint16_t flags = input_number(input, 1);
        struct input bytes = flags & VRING_DESC_F_WRITE
                                 ? (struct input){NULL, input_number(input, 2)}
                                 : input_string(input);

        parts[i] =
            (struct vring_desc){script_place(guest, bytes.data, bytes.size), bytes.size, flags};
    }
    driver_add(guest, queue, parts, count);
}

static void offer(struct driver *guest, struct input *input)
{
    unsigned queue = pick_queue(guest, input);

    driver_offer(guest, queue, input_number(input, 2));
}

static void write_memory(struct driver *guest, struct input *input)
{
    void *place = driver_at(guest, input_number(input, 2));
    struct input bytes = input_string(input);

    memcpy(place, bytes.data, bytes.size);
}

static void write_register(struct driver *guest, struct input *input)
{
    uint64_t offset = input_number(input, 1) * sizeof(uint32_t);

    driver_set(guest, offset, input_number(input, 4));
}

static void read_register(struct driver *guest, struct input *input)
{
    uint64_t offset = input_number(input, 2) % MMIO_WINDOW_SIZE;
    uint64_t value;

    mmio_read(guest->device, offset, &value, 1 + input_number(input, 1) % sizeof value);
}

/* Whatever a guest has done, what is saved of it must restore. */
static void save_and_restore(const struct script_device *device, struct driver *guest)
{
    AUTO(state_reader_free) struct state_reader saved = driver_save(guest);
    struct error err;

    device->plug(guest);
    MUST(device_restore(guest->device, &saved, &err) == 0 && state_expect_end(&saved, &err) == 0);
    device_serve(guest->device);
}

static void notify(struct driver *guest)
{
    driver_set(guest, VIRTIO_MMIO_QUEUE_NOTIFY, 0);
    for (int i = 0; i < TURNS; i++)
        loop_turn(&guest->loop, 0);
}

static void run_step(const struct script_device *device, struct driver *guest, struct input *input)
{
    switch (input_number(input, 1) % STEP_COUNT) {
    case STEP_NOTIFY:
        notify(guest);
        break;
    case STEP_ADD_CHAIN:
        add_chain(guest, input);
        break;
    case STEP_OFFER:
        offer(guest, input);
        break;
    case STEP_WRITE_MEMORY:
        write_memory(guest, input);
        break;
    case STEP_WRITE_REGISTER:
        write_register(guest, input);
        break;
    case STEP_READ_REGISTER:
        read_register(guest, input);
        break;
    case STEP_RESTART:
        driver_start(guest, input_number(input, 1) % 2 ? LINUX_FEATURES : PLAIN_FEATURES);
        break;
    case STEP_SAVE_AND_RESTORE:
        save_and_restore(device, guest);
        break;
    default:
        if (device->own_step)
            device->own_step(guest, input);
    }
}

void script_run(const struct script_device *device, struct input input)
{
    struct driver guest;

    driver_open(&guest, SCRIPT_MEMORY);
    device->plug(&guest);
    driver_start(&guest, guest.device->offered);
    while (input.size > 0)
        run_step(device, &guest, &input);
    notify(&guest);
    driver_close(&guest);
}

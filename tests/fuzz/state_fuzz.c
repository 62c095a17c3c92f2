/* Fuzzes state files, both as raw input and as records with a valid checksum. Every reader that
 * works without KVM is given its record, and each device that restores is then run. */
#include <errno.h>

#include "base/text.h"
#include "snapshot/working_set.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fakes/vsock_guest.h"
#include "virtio/balloon.h"
#include "virtio/block.h"
#include "virtio/rng.h"
#include "vmm/config.h"
#include "vmm/serial.h"

#define MEMORY (128 * KIB)

static void plug_block(struct driver *guest)
{
    static const uint8_t disk[PAGE_BYTES];
    struct stack stack;
    struct error err;

    MUST(stack_open(&stack, file_holding(disk, sizeof disk), &err) == 0);
    MUST(block_create(&guest->host, &stack, &(struct block_options){.id = "disk"}, &guest->device,
                      &err) == 0);
}

static void plug_vsock(struct driver *guest)
{
    char path[PATH_MAX];

    text_format(path, sizeof path, "%s/vsock", scratch_folder());
    guest_plug(guest, path);
}

static void plug_rng(struct driver *guest)
{
    struct error err;

    MUST(rng_create(&guest->host, &guest->device, &err) == 0);
    device_set_bucket(guest->device, 0, BUCKET_BYTES, &(struct bucket_options){100, 1, 5});
}

static void plug_balloon(struct driver *guest)
{
    struct error err;

    MUST(balloon_create(&guest->host, &(struct balloon_options){{1, 1}, true, true}, &guest->device,
                        &err) == 0);
}

static void (*const plugs[])(struct driver *guest) = {plug_block, plug_vsock, plug_rng,
                                                      plug_balloon};

void fuzz_start(void)
{
    static const char config[] = "{\"entropy\":{}}";
    AUTO(state_writer_free) struct state_writer writer = {0};
    AUTO(blob_free) struct blob file = {0};
    struct error err;

    state_put(&writer, "CONF", config, strlen(config));
    serial_save(&(struct serial){.registers.input_count = 2}, &writer);
    for (size_t i = 0; i < ARRAY_LEN(plugs); i++) {
        AUTO(driver_close) struct driver guest = {0};

        driver_open(&guest, MEMORY);
        plugs[i](&guest);
        driver_start(&guest, LINUX_FEATURES);
        device_save(guest.device, &writer);
    }

    struct layer_index pages = {MEMORY, &(struct layer_run){1, 2, RUN_DATA}, 1};
    working_set_put(&writer, &(struct working_set){true, pages, pages, pages});

    AUTO_CLOSE int fd = state_holding(&writer);
    MUST(file_read_fd(fd, STATE_SIZE_MAX, &file, &err) == 0);
    fuzz_seed(file.data, file.size);
    fuzz_seed(writer.data, writer.size);
}

static int restore_config(struct state_reader *reader, struct error *err)
{
    AUTO(config_free) struct config config = {0};
    const void *text;
    size_t size;

    TRY(state_get_array(reader, "CONF", 1, CONFIG_SIZE_MAX, &text, &size, err));
    config_parse(&config, text, size, err);
    return 0;
}

static int restore_serial(struct state_reader *reader, struct error *err)
{
    AUTO(serial_close) struct serial serial = {0};

    MUST(serial_open(&serial, -1, err) == 0);
    TRY(serial_restore(&serial, reader, err));
    serial_input(&serial, (const uint8_t *)"typed", 5);
    MUST(serial_input_room(&serial) < SERIAL_INPUT_MAX);
    for (unsigned port = 0; port < SERIAL_PORT_COUNT; port++)
        serial_read(&serial, port);
    return 0;
}

static int restore_device(void (*plug)(struct driver *guest), struct state_reader *reader,
                          struct error *err)
{
    AUTO(driver_close) struct driver guest = {0};

    driver_open(&guest, MEMORY);
    plug(&guest);
    for (unsigned queue = 0; queue < DEVICE_QUEUES_MAX; queue++)
        driver_add(&guest, queue, (struct vring_desc[]){READABLE(0, 64), WRITABLE(64 * KIB, 513)},
                   2);
    TRY(device_restore(guest.device, reader, err));
    device_serve(guest.device);
    driver_start(&guest, LINUX_FEATURES);
    MUST(!driver_needs_reset(&guest));
    return 0;
}

static int restore(int fd, struct error *err)
{
    AUTO(state_reader_free) struct state_reader reader = {0};

    TRY(state_read(&reader, fd, err));
    TRY(restore_config(&reader, err));
    TRY(restore_serial(&reader, err));
    for (size_t i = 0; i < ARRAY_LEN(plugs); i++)
        TRY(restore_device(plugs[i], &reader, err));
    TRY(working_set_get(&reader, MEMORY, &(struct working_set){0}, err));
    return state_expect_end(&reader, err);
}

void fuzz_one(struct input input)
{
    struct state_writer records = {.data = (uint8_t *)input.data, .size = input.size};
    AUTO_CLOSE int as_it_is = file_holding(input.data, input.size);
    AUTO_CLOSE int with_checksum = state_holding(&records);
    struct error err;

    MUST(restore(as_it_is, &err) == 0 || err.code == EBADMSG);
    MUST(restore(with_checksum, &err) == 0 || err.code == EBADMSG);
}

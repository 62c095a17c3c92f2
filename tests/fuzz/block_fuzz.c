/* Fuzzes virtio-blk from the guest's side. Only the writable top file may change, and sealing it
 * into a layer must succeed. */
#include <linux/virtio_blk.h>

#include "base/io.h"
#include "tests/fuzz/script.h"
#include "virtio/block.h"

#define DISK_SIZE (4 * PAGE_BYTES + KIB)

static uint8_t original[DISK_SIZE];
static int image, layer, top = -1;

/* Every page that the top claims must be there to read. */
static void check_top(struct driver *guest)
{
    AUTO(layer_index_free) struct layer_index index = {0};
    uint64_t written = length_of(top);
    struct error err;

    MUST(block_seal(guest->device, &err) == 0 && layer_read_index(top, &index, &err) == 0);
    for (size_t i = 0; i < index.count; i++)
        MUST(MIN(DISK_SIZE, (index.runs[i].first + index.runs[i].count) * PAGE_BYTES) <= written);
}

static void plug(struct driver *guest)
{
    struct block_options options = {.id = "disk", .flush = true};
    struct stack stack;
    struct error err;

    fd_close(&top);
    top = file_holding("", 0);
    MUST(stack_open(&stack, dup(image), &err) == 0 &&
         stack_add_layer(&stack, dup(layer), &err) == 0 &&
         stack_add_top(&stack, dup(top), &err) == 0 &&
         block_create(&guest->host, &stack, &options, &guest->device, &err) == 0);
}

/* A request in good shape: its type, its first sector, its sectors, and whether to seal then. */
static void add_request(struct driver *guest, struct input *input)
{
    struct virtio_blk_outhdr header = {.type = input_number(input, 1)};

    header.sector = input_number(input, 1);

    uint32_t size = input_number(input, 1) * BLOCK_SECTOR_SIZE;
    struct virtio_blk_discard_write_zeroes range = {header.sector, size / BLOCK_SECTOR_SIZE};
    struct vring_desc parts[3] = {
        READABLE(script_place(guest, &header, sizeof header), sizeof header)};

    parts[1] = (struct vring_desc){script_place(guest, NULL, size), size,
                                   header.type == VIRTIO_BLK_T_OUT ? 0 : VRING_DESC_F_WRITE};
    if (header.type == VIRTIO_BLK_T_DISCARD)
        parts[1] = READABLE(script_place(guest, &range, sizeof range), sizeof range);
    parts[2] = WRITABLE(script_place(guest, NULL, 1), 1);
    driver_add(guest, 0, parts, ARRAY_LEN(parts));
    if (input_number(input, 1) % 2) {
        device_serve(guest->device);
        check_top(guest);
    }
}

void fuzz_start(void)
{
    static const uint8_t types[] = {VIRTIO_BLK_T_IN, VIRTIO_BLK_T_OUT, VIRTIO_BLK_T_FLUSH,
                                    VIRTIO_BLK_T_GET_ID, VIRTIO_BLK_T_DISCARD};
    struct layer_run runs[] = {{1, 1, RUN_DATA}, {2, 1, RUN_ZERO}};

    memset(original, 'i', sizeof original);
    image = file_holding(original, sizeof original);
    layer = layer_holding(original, &(struct layer_index){DISK_SIZE, runs, ARRAY_LEN(runs)});
    for (size_t i = 0; i < ARRAY_LEN(types); i++)
        fuzz_seed((uint8_t[]){STEP_OWN, types[i], 3, 24, true}, 5);
}

void fuzz_one(struct input input)
{
    static uint8_t stored[DISK_SIZE];

    script_run(&(struct script_device){plug, add_request}, input);
    MUST(io_pread(image, stored, DISK_SIZE, 0) == 0 && memcmp(stored, original, DISK_SIZE) == 0);
}

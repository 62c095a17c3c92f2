#include "vmm/stacks.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "virtio/block.h"
#include "vmm/paths.h"

typedef int stack_step(struct stack *stack, int fd, struct error *err);

static int open_file(const char *path, int flags, struct error *err)
{
    int fd = path_open(path, flags, err);

    return fd < 0 ? error_wrap(err, "%s", path) : fd;
}

static int add_file(struct stack *stack, stack_step *step, const char *path, int flags,
                    struct error *err)
{
    int fd = open_file(path, flags, err);

    TRY(fd);
    return step(stack, fd, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

static int add_layers(struct stack *stack, json_t *paths, struct error *err)
{
    for (size_t i = 0; i < json_array_size(paths); i++)
        TRY(add_file(stack, stack_add_layer, json_string_value(json_array_get(paths, i)), O_RDONLY,
                     err));
    return 0;
}

int stacks_image_flags(const struct drive_config *drive)
{
    return drive->read_only || drive->top ? O_RDONLY : O_RDWR;
}

int stacks_open_drive(struct stack *stack, const struct drive_config *drive, struct error *err)
{
    TRY(add_file(stack, stack_open, drive->path, stacks_image_flags(drive), err));
    TRY(add_layers(stack, drive->layers, err));
    return drive->top ? add_file(stack, stack_add_top, drive->top, O_RDWR | O_CREAT, err) : 0;
}

/* The size is checked because a short image would kill the VMM when the guest read past its end. */
int stacks_open_memory(struct stack *stack, const char *image, const char *huge_layer,
                       json_t *layers, uint64_t size, struct error *err)
{
    int fd = path_open(image, O_RDONLY, err);

    if (fd < 0 || stack_open(stack, fd, err) < 0)
        return error_wrap(err, "memory file %s", image);
    if (stack->size != size)
        return error_set(err, EBADMSG,
                         "memory file %s has %" PRIu64 " bytes, but the machine has %" PRIu64,
                         image, stack->size, size);
    if (huge_layer && add_file(stack, stack_add_layer, huge_layer, O_RDONLY, err) < 0)
        return error_wrap(err, "the huge layer");
    return add_layers(stack, layers, err) < 0 ? error_wrap(err, "a layer of memory") : 0;
}

/* Updates the drive's description: the change's layer replaces `count` layers from `first` on. */
static int describe(struct config *config, const struct drive_config *drive,
                    const struct stack_change *change, size_t first, size_t count,
                    struct error *err)
{
    json_t *layers = drive->layers ? json_copy(drive->layers) : json_array();

    while (count-- > 0)
        json_array_remove(layers, first);
    json_array_insert_new(layers, first, json_string(change->layer));

    AUTO_JSON *fields =
        json_pack("{ss so ss*}", "drive_id", drive->id, "layers", layers, "top", change->top);
    return config_change_drive(config, fields, CONFIG_MERGE, err);
}

/* Opens the change's map. If the change has none, `*map` is left as it is. */
static int open_map(const struct stack_change *change, int *map, struct error *err)
{
    return change->map ? *map = open_file(change->map, O_RDWR | O_CREAT, err) : 0;
}

int stacks_set_map(struct devices *devices, const struct config *config,
                   const struct stack_change *change, struct error *err)
{
    int number = config_find_drive(config, change->drive_id, err);
    int map = -1;

    TRY(number);
    TRY(open_map(change, &map, err));
    if (block_set_map(devices->each[number], map, err) < 0)
        return error_wrap(err, "drive %s", change->drive_id);
    return 0;
}

int stacks_push_top(struct devices *devices, struct config *config,
                    const struct stack_change *change, struct error *err)
{
    int number = config_find_drive(config, change->drive_id, err);
    TRY(number);
    AUTO_CLOSE int layer = open_file(change->layer, O_RDONLY, err);
    TRY(layer);
    AUTO_CLOSE int top = open_file(change->top, O_RDWR | O_CREAT, err);
    TRY(top);
    int map = -1;
    TRY(open_map(change, &map, err));

    const struct drive_config *drive = &config->drives[number];
    if (block_push_top(devices->each[number], fd_take(&layer), fd_take(&top), map, err) < 0)
        return error_wrap(err, "drive %s", drive->id);
    return describe(config, drive, change, json_array_size(drive->layers), 0, err);
}

int stacks_merge(struct devices *devices, struct config *config, const struct stack_change *change,
                 struct error *err)
{
    int number = config_find_drive(config, change->drive_id, err);
    TRY(number);
    int layer = open_file(change->layer, O_RDONLY, err);
    TRY(layer);

    const struct drive_config *drive = &config->drives[number];
    if (block_merge(devices->each[number], (unsigned)change->first, (unsigned)change->count, layer,
                    err) < 0)
        return error_wrap(err, "drive %s", drive->id);
    return describe(config, drive, change, change->first, change->count, err);
}

int stacks_swap_image(struct device *device, const struct drive_config *drive, struct error *err)
{
    AUTO(stack_close) struct stack stack = {0};

    if (drive->top || json_array_size(drive->layers) > 0)
        return error_set(err, EINVAL, "drive %s has layers, which fit only its own image",
                         drive->id);
    if (stacks_open_drive(&stack, drive, err) < 0)
        return error_wrap(err, "drive %s", drive->id);
    block_replace(device, &stack);
    return 0;
}

/* A machine's stacks of layers, by their paths. */
#pragma once

#include "snapshot/stack.h"
#include "vmm/devices.h"

/* How a drive's image is opened. */
int stacks_image_flags(const struct drive_config *drive);
int stacks_open_drive(struct stack *stack, const struct drive_config *drive, struct error *err);

/* `layers` is a list of paths, or NULL. Files of another size fail with EBADMSG. */
int stacks_open_memory(struct stack *stack, const char *image, json_t *layers, uint64_t size,
                       struct error *err);

/* A change to a drive of a machine that has started. */
struct stack_change {
    const char *drive_id;
    const char *layer;
    const char *top;
    const char *map; /* or NULL */
    uint64_t first, count;
};

/* As stack_set_map. A map is no part of the drive's description, so a saved state has none. */
int stacks_set_map(struct devices *devices, const struct config *config,
                   const struct stack_change *change, struct error *err);

/* As stack_push_top and stack_merge. Each changes the drive's description too. */
int stacks_push_top(struct devices *devices, struct config *config,
                    const struct stack_change *change, struct error *err);
int stacks_merge(struct devices *devices, struct config *config, const struct stack_change *change,
                 struct error *err);

/* Gives a drive that has no layers the image that its new description names. */
int stacks_swap_image(struct device *device, const struct drive_config *drive, struct error *err);

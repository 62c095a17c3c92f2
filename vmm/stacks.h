/* Opens and changes a machine's stacks of layers, given the paths of their files. */
#pragma once

#include "snapshot/stack.h"
#include "vmm/devices.h"

/* Returns the flags with which to open a drive's image. */
int stacks_image_flags(const struct drive_config *drive);
int stacks_open_drive(struct stack *stack, const struct drive_config *drive, struct error *err);

/* Opens a memory stack. `huge_layer` is a path and `layers` a list of paths, and either may be
 * NULL. It fails with EBADMSG if a file is not for an image of `size` bytes. */
int stacks_open_memory(struct stack *stack, const char *image, const char *huge_layer,
                       json_t *layers, uint64_t size, struct error *err);

/* A change to a drive of a machine that has started. */
struct stack_change {
    const char *drive_id;
    const char *layer;
    const char *top;
    const char *map; /* may be NULL */
    uint64_t first, count;
};

/* Calls stack_set_map on a drive. The map is not part of the drive's description, so a saved state
 * does not have one. */
int stacks_set_map(struct devices *devices, const struct config *config,
                   const struct stack_change *change, struct error *err);

/* These call stack_push_top or stack_merge on a drive, and update its description to match. */
int stacks_push_top(struct devices *devices, struct config *config,
                    const struct stack_change *change, struct error *err);
int stacks_merge(struct devices *devices, struct config *config, const struct stack_change *change,
                 struct error *err);

/* Switches a drive to the image that its new description names. The drive must have no layers. */
int stacks_swap_image(struct device *device, const struct drive_config *drive, struct error *err);

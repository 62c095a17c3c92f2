/* Reads an input as the steps of a hostile guest. */
#pragma once

#include "tests/fuzz/fuzz.h"
#include "tests/unit/fakes/driver.h"

#define SCRIPT_MEMORY (256 * KIB)

/* A step is one of these bytes, then its operands. */
enum step {
    STEP_NOTIFY,
    STEP_ADD_CHAIN,
    STEP_OFFER,
    STEP_WRITE_MEMORY,
    STEP_WRITE_REGISTER,
    STEP_READ_REGISTER,
    STEP_RESTART,
    STEP_SAVE_AND_RESTORE,
    STEP_OWN, /* the target's */
    STEP_COUNT,
};

struct script_device {
    /* Creates `guest->device`. */
    void (*plug)(struct driver *guest);
    /* Something that random bytes would seldom hit upon; may be NULL. */
    void (*own_step)(struct driver *guest, struct input *input);
};

void script_run(const struct script_device *device, struct input input);

/* Copies `data` to guest memory above the rings, and returns its address. Old copies give way. */
uint64_t script_place(struct driver *guest, const void *data, size_t size);

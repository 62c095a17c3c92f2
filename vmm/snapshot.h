/* Saving a machine, and restoring one. */
#pragma once

#include "vmm/machine.h"

/* The machine must be paused. Each drive's top becomes a layer. */
int snapshot_save(struct machine *machine, const char *state_path, const char *memory_path,
                  struct error *err);

struct restore_options {
    const char *state_path, *memory_path;
    json_t *drives;     /* a list of changes to the saved drives; may be NULL */
    json_t *interfaces; /* the same for its interfaces */
    json_t *vsock;      /* changes to the saved vsock; may be NULL */
};

/* Leaves the machine paused. After a failure it is as it was. The error's code is EBADMSG if the
 * snapshot is damaged, or does not fit this build or this host. */
int snapshot_restore(struct machine *machine, const struct restore_options *options,
                     struct error *err);

/* Saving a machine, in save.c, and restoring one, in restore.c. */
#pragma once

#include "vmm/machine.h"

/* Saves a paused machine, and turns each drive's top into a layer. With `diff`, the memory file has
 * the pages that may have changed since the last save, and holes for the rest. */
int snapshot_save(struct machine *machine, const char *state_path, const char *memory_path,
                  bool diff, struct error *err);

/* Saves the state of a paused machine, and starts sending a layer of its memory changes through a
 * pipe. The machine may be resumed at once. With `redo`, the layer also includes the changes of the
 * previous streamed layer. */
int snapshot_stream(struct machine *machine, const char *state_path, const char *pipe_path,
                    bool redo, struct error *err);

struct restore_options {
    const char *state_path, *memory_path;
    json_t *memory_layers;       /* a list of paths; may be NULL */
    const char *huge_layer_path; /* see snapshot/huge_layer.h; may be NULL */
    const char *writer_path;     /* a socket to the writer of the last layer; may be NULL */
    bool paged;                  /* whether `memory_path` is a pager's socket */
    bool track_dirty_pages, clock_catches_up;
    json_t *drives;     /* a list of changes to the saved drives; may be NULL */
    json_t *interfaces; /* a list of changes to the saved interfaces; may be NULL */
    json_t *vsock;      /* changes to the saved vsock; may be NULL */
};

/* Restores a snapshot, and leaves the machine paused. After a failure, the machine is as it was.
 * The error's code is EBADMSG if the snapshot is damaged, or does not fit this build or this
 * host. */
int snapshot_restore(struct machine *machine, const struct restore_options *options,
                     struct error *err);

/* Checks a state file, and returns the version of its format. */
int snapshot_version(const char *state_path, struct error *err);

/* Lets the guest run on a layer of memory whose pieces are still being written. See
 * snapshot/deferred.h for the writer's side.
 *
 * The pieces start as empty memory under a userfaultfd, so that whoever touches one waits. A
 * thread then asks the writer for that piece, and maps it from the layer. When the layer is
 * complete, the thread maps the rest and exits, and the memory is the same as after any other
 * restore. If the writer fails, the thread ends the VMM. */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "snapshot/layer.h"

struct fetcher_options {
    uint8_t *memory; /* the mapped stack, whose last layer is the one that is being written */
    uint64_t size;
    int layer, faults, writer;
    bool confined; /* the thread adds its own seccomp filter */
};

/* A zeroed fetcher is idle. */
struct fetcher {
    struct fetcher_options options;
    pthread_t thread;
    bool started;
    sem_t confined;
    struct layer_index pieces;
    struct bitmap missing; /* the pieces that are not yet mapped */
};

/* Makes a userfaultfd from the device at `path`. It must be called before the VMM confines
 * itself. */
int fetcher_make_userfaultfd(const char *path, struct error *err);

/* Call this before anything touches the guest's memory. It takes ownership of the three
 * descriptors, even if it fails. */
int fetcher_start(struct fetcher *fetcher, const struct fetcher_options *options,
                  struct error *err);

/* Waits until all of the memory is mapped. */
void fetcher_finish(struct fetcher *fetcher);

/* What the VMM gets for a restore besides the snapshot's own files: the template's huge layer, and
 * a connection to the writer of a layer that is not yet complete. */
#pragma once

#include "base/loop.h"

struct keeper;

/* Each is -1 if the VMM does not get it. */
struct memory_sources {
    int huge_layer;
    int writer, userfaultfd; /* the VMM gets both or neither */
};

/* If the VMM could not run on an incomplete layer, this waits for the layer instead. Otherwise the
 * keeper watches the writer, and ends the sandbox if that fails. */
int memory_sources_open(struct memory_sources *sources, struct keeper *keeper, struct error *err);
void memory_sources_close(struct memory_sources *sources);

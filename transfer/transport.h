/* The two ways for a parcel to travel. */
#pragma once

#include "transfer/references.h"
#include "transfer/session.h"

struct carrier {
    /* Every file is open. Fills in their contents. */
    int (*send)(struct job *job, struct error *err);
    int (*read_manifest)(struct job *job, struct error *err);
    /* Writes the files that move. */
    int (*fill)(struct job *job, struct error *err);
};

/* In objects.c and stream.c. */
extern const struct carrier carrier_of_objects, carrier_of_stream;

/* Fetches and checks the index of each file that moves. */
int objects_read_indexes(struct job *job, struct error *err);

/* Fetches the names of the chunks that an encrypted index uses. They last until the job next reads
 * an object. */
int objects_read_references(struct job *job, struct sha256 index, struct references *references,
                            struct error *err);

/* Removes the manifest and the private objects that a send may have left, as far as it can. */
void objects_withdraw(struct job *job);

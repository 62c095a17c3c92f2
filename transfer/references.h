/* An encrypted index ends with the names of its chunks in the clear, so that a prune needs no key.
 * These are its references. See docs/formats.md. */
#pragma once

#include "transfer/cipher.h"

/* The bytes that the references add to an index with that many chunks. */
#define REFERENCES_SIZE(chunks) (((chunks) + 1) * sizeof(struct sha256) + sizeof(uint32_t))

/* `names` points into the object. */
struct references {
    const struct sha256 *names;
    uint32_t count;
};

/* Adds the names of the index's chunks to the object called `name`. */
int references_append(struct buffer *object, struct sha256 name, const struct cipher *cipher,
                      const struct chunk_index *index, struct error *err);

/* Takes the references off the end of the object. Fails with EBADMSG if they are damaged, or belong
 * to another object. */
int references_split(struct references *references, struct buffer *object, struct sha256 name,
                     struct error *err);

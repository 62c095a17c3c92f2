/* The names of its chunks, which an encrypted index has in the clear at its end. With them a prune
 * needs no key. See docs/formats.md. */
#pragma once

#include "transfer/cipher.h"

/* The most that they add to an index of so many chunks. */
#define REFERENCES_SIZE(chunks) (((chunks) + 1) * sizeof(struct sha256) + sizeof(uint32_t))

/* It borrows from the object. */
struct references {
    const struct sha256 *names;
    uint32_t count;
};

/* Adds the names of the index's chunks to the object called `name`. */
int references_append(struct buffer *object, struct sha256 name, const struct cipher *cipher,
                      const struct chunk_index *index, struct error *err);

/* Takes them off the end of the object. EBADMSG if they are damaged, or are another object's. */
int references_split(struct references *references, struct buffer *object, struct sha256 name,
                     struct error *err);

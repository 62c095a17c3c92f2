/* A source that gives an input in pieces of one size. */
#pragma once

#include "service/front/e2b/source.h"
#include "tests/fuzz/fuzz.h"

struct pieces {
    struct source source;
    struct input input;
    size_t size;
};

static inline ssize_t pieces_next(struct source *source, const char **data, struct error *err)
{
    struct pieces *pieces = CONTAINER_OF(source, struct pieces, source);
    struct input piece = input_take(&pieces->input, pieces->size);

    (void)err;
    *data = (const char *)piece.data;
    return (ssize_t)piece.size;
}

static inline struct pieces pieces_of(struct input input, size_t size)
{
    return (struct pieces){{pieces_next}, input, size};
}

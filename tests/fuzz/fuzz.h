/* What libFuzzer targets share. A target states what must hold with MUST. */
#pragma once

#include <string.h>

#include "tests/unit/fakes/files.h"

/* The part of an input that is not yet used. */
struct input {
    const uint8_t *data;
    size_t size;
};

/* Each target defines these two. The first runs once, and gives its seeds to fuzz_seed. */
void fuzz_start(void);
void fuzz_one(struct input input);

void fuzz_seed(const void *data, size_t size);
/* Single quotes stand for double ones. */
void fuzz_seed_text(const char *text);

/* Consumes and returns up to `size` bytes of the input. */
struct input input_take(struct input *input, size_t size);
/* Consumes a length byte and then that many bytes, which it returns. */
struct input input_string(struct input *input);
/* Consumes a number of `size` bytes. Bytes past the end of the input count as zeros. */
uint64_t input_number(struct input *input, size_t size);

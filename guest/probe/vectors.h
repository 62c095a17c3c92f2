/* Keeps known values in a processor's vector registers. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* The registers' contents, laid out for AVX-512, which is the widest kind. */
struct registers {
    uint8_t vectors[32][64];
    uint16_t masks[8];
};

struct vector_kind {
    const char *name;
    /* Loads this kind's registers from `in`, spins while `*flag` equals `value`, and stores them in
     * `out`. */
    void (*hold)(const struct registers *in, struct registers *out, atomic_uint *flag,
                 unsigned value);
};

/* Returns the widest kind of vector registers that this processor supports. */
struct vector_kind vectors_widest(void);

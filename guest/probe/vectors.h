/* Keeping known values in a processor's vector registers. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* As the widest kind has them. */
struct registers {
    uint8_t vectors[32][64];
    uint16_t masks[8];
};

struct vector_kind {
    const char *name;
    /* Loads those that the kind has, spins while `*flag` is `value`, and stores them again. */
    void (*hold)(const struct registers *in, struct registers *out, atomic_uint *flag,
                 unsigned value);
};

/* The widest that this processor offers. */
struct vector_kind vectors_widest(void);

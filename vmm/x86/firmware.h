/* What the tables that describe a PC have in common. */
#pragma once

#include "base/macros.h"

#define PACKED __attribute__((packed))

/* The byte that makes the sum of all zero. */
static inline uint8_t firmware_checksum(const void *data, size_t size)
{
    uint8_t sum = 0;

    for (size_t i = 0; i < size; i++)
        sum -= ((const uint8_t *)data)[i];
    return sum;
}

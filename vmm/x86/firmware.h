/* Helpers that the ACPI tables and the MP table share. */
#pragma once

#include "base/macros.h"

#define PACKED __attribute__((packed))

/* Returns the checksum byte that makes all the bytes sum to zero. */
static inline uint8_t firmware_checksum(const void *data, size_t size)
{
    uint8_t sum = 0;

    for (size_t i = 0; i < size; i++)
        sum -= ((const uint8_t *)data)[i];
    return sum;
}

/* A queue of bytes. It grows as needed, so whoever fills it must also bound it. If memory runs out,
 * the process exits. */
#pragma once

#include "base/macros.h"

/* The most bytes that are read, decoded or parsed in one step. Nothing more is put into a queue
 * that already has this many waiting to be sent. */
#define STEP_SIZE (16 * KIB)

/* A zeroed buffer is empty. */
struct buffer {
    uint8_t *data;
    size_t size, capacity;
};

/* Returns room for `size` more bytes. The caller adds those that it has filled to `size`. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_print(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* Removes bytes from the front. */
void buffer_drop(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer);

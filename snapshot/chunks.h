/* A file as it travels between hosts: its pages that are not all zeros, in order, cut into chunks.
 * An index says where they belong, and names each chunk by its SHA-256. See docs/formats.md. */
#pragma once

#include "base/file.h"
#include "snapshot/layer.h"

#define CHUNKS_VERSION 1
#define CHUNKS_MAX (UINT64_C(1) << 21)
#define CHUNK_PAGES_MAX 512
#define CHUNK_SIZE_MAX (CHUNK_PAGES_MAX * PAGE_BYTES)

struct sha256 {
    uint8_t bytes[32];
};

struct chunk {
    struct sha256 digest;
    uint32_t pages;
    /* It starts this many pages into that run. */
    uint32_t skip;
    size_t run;
};

/* A zeroed one can be freed. */
struct chunk_index {
    struct layer_index data;
    struct chunk *chunks;
    size_t count;
};

/* Reads the file and cuts it up, but leaves the digests to the caller. A chunk is the largest
 * aligned block that has no more than CHUNK_PAGES_MAX such pages. So a sparse file makes few, and a
 * change in one place moves no boundary elsewhere. */
int chunks_plan(struct chunk_index *index, int fd, struct error *err);
void chunks_free(struct chunk_index *index);

int chunks_encode(const struct chunk_index *index, struct blob *encoded, struct error *err);
/* One that is not sound fails with EBADMSG. */
int chunks_decode(struct chunk_index *index, const void *encoded, size_t size, struct error *err);
/* The most that the index of a file with so many pages can take. */
size_t chunks_encoded_max(uint64_t pages);

/* Each moves a chunk's pages between the file and `pages`. The file's last page is filled up with
 * zeros. They return -1 with errno set. */
int chunk_read(const struct chunk_index *index, const struct chunk *chunk, int fd, uint8_t *pages);
int chunk_write(const struct chunk_index *index, const struct chunk *chunk, int fd,
                const uint8_t *pages);

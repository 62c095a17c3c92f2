/* Splits a file into chunks for transfer between hosts. The chunks hold the file's non-zero pages
 * in order. An index records where those pages belong, and names each chunk by its SHA-256. See
 * docs/formats.md. */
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
    /* The chunk starts `skip` pages into the run whose index is `run`. */
    uint32_t skip;
    size_t run;
};

/* A file's runs of data and its chunks. It is safe to call chunks_free on a zeroed struct. */
struct chunk_index {
    struct layer_index data;
    struct chunk *chunks;
    size_t count;
};

/* Reads the file and splits it into chunks. The caller computes their digests. Each chunk covers
 * the largest aligned block that has at most CHUNK_PAGES_MAX non-zero pages. A sparse file
 * therefore has few chunks, and a change in one place does not move chunk boundaries elsewhere. */
int chunks_plan(struct chunk_index *index, int fd, struct error *err);
void chunks_free(struct chunk_index *index);

int chunks_encode(const struct chunk_index *index, struct blob *encoded, struct error *err);
/* Parses and validates an encoded index. An invalid index fails with EBADMSG. */
int chunks_decode(struct chunk_index *index, const void *encoded, size_t size, struct error *err);
/* Returns the largest possible size of the encoded index for a file of `pages` pages. */
size_t chunks_encoded_max(uint64_t pages);

/* chunk_read and chunk_write copy a chunk's pages between the file and the buffer `pages`. A read
 * pads the file's last page with zeros. On failure, both return -1 with errno set. */
int chunk_read(const struct chunk_index *index, const struct chunk *chunk, int fd, uint8_t *pages);
int chunk_write(const struct chunk_index *index, const struct chunk *chunk, int fd,
                const uint8_t *pages);

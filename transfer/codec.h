/* An object in a store or a stream is one zstd frame, named by the SHA-256 of its content. */
#pragma once

#include <zstd.h>

#include "snapshot/chunks.h"
#include "transfer/store.h"

struct sha256_text {
    char text[2 * sizeof(struct sha256) + 1];
};

struct sha256 sha256_of(const void *data, size_t size);
struct sha256_text sha256_text(struct sha256 digest);
/* Parses what sha256_text writes. Returns false for any other text. */
bool sha256_parse(struct sha256 *digest, const char *text);

/* Each thread has its own codec. A zeroed one is ready for use. */
struct codec {
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    struct buffer plain, packed;
};

void codec_free(struct codec *codec);

/* Makes room for an object of up to `size` bytes, both compressed and not. */
int codec_reserve(struct codec *codec, size_t size, struct error *err);

/* Compresses the data into `packed`. */
int codec_pack(struct codec *codec, const void *data, size_t size, struct error *err);

/* Decompresses `packed` into `plain`. Fails with EBADMSG if the result is larger than `size_max`
 * bytes, or does not have that digest. */
int codec_unpack(struct codec *codec, size_t size_max, const char *digest, struct error *err);

#include "transfer/codec.h"

#include <openssl/sha.h>
#include <sodium.h>
#include <string.h>

/* This zstd level is almost as fast as level 1. Higher levels cost more time than they save on a
 * fast network. */
#define LEVEL 2

struct sha256 sha256_of(const void *data, size_t size)
{
    struct sha256 digest;

    if (!SHA256(data, size, digest.bytes))
        abort();
    return digest;
}

struct sha256_text sha256_text(struct sha256 digest)
{
    struct sha256_text out;

    sodium_bin2hex(out.text, sizeof out.text, digest.bytes, sizeof digest.bytes);
    return out;
}

bool sha256_parse(struct sha256 *digest, const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");

    return length == 2 * sizeof digest->bytes && !text[length] &&
           sodium_hex2bin(digest->bytes, sizeof digest->bytes, text, length, NULL, NULL, NULL) == 0;
}

void codec_free(struct codec *codec)
{
    ZSTD_freeCCtx(codec->compressor);
    ZSTD_freeDCtx(codec->decompressor);
    free(codec->plain.data);
    free(codec->packed.data);
    *codec = (struct codec){0};
}

static bool grow(struct buffer *buffer, size_t capacity)
{
    if (buffer->capacity < capacity) {
        free(buffer->data);
        buffer->data = malloc(capacity);
        buffer->capacity = buffer->data ? capacity : 0;
    }
    return buffer->data != NULL;
}

int codec_reserve(struct codec *codec, size_t size, struct error *err)
{
    size = MAX(size, CHUNK_SIZE_MAX);
    if (!grow(&codec->plain, size) || !grow(&codec->packed, ZSTD_compressBound(size)))
        return error_set(err, ENOMEM, "out of memory");
    return 0;
}

int codec_pack(struct codec *codec, const void *data, size_t size, struct error *err)
{
    if (!codec->compressor && !(codec->compressor = ZSTD_createCCtx()))
        return error_set(err, ENOMEM, "out of memory");
    codec->packed.size = ZSTD_compressCCtx(codec->compressor, codec->packed.data,
                                           codec->packed.capacity, data, size, LEVEL);
    if (ZSTD_isError(codec->packed.size))
        return error_set(err, EIO, "cannot compress: %s", ZSTD_getErrorName(codec->packed.size));
    return 0;
}

/* When zstd decompresses in a single call, it allocates no window, however large a window the frame
 * asks for. */
int codec_unpack(struct codec *codec, size_t size_max, const char *digest, struct error *err)
{
    struct buffer *plain = &codec->plain;

    if (!codec->decompressor && !(codec->decompressor = ZSTD_createDCtx()))
        return error_set(err, ENOMEM, "out of memory");
    plain->size =
        ZSTD_decompressDCtx(codec->decompressor, plain->data, MIN(size_max, plain->capacity),
                            codec->packed.data, codec->packed.size);
    if (ZSTD_isError(plain->size))
        return error_set(err, EBADMSG, "it does not decompress into %zu bytes", size_max);
    if (strcmp(sha256_text(sha256_of(plain->data, plain->size)).text, digest) != 0)
        return error_set(err, EBADMSG, "it does not have its digest");
    return 0;
}

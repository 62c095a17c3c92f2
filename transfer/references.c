#include "transfer/references.h"

#include <sodium.h>
#include <string.h>

/* The checksum covers the names and their count. */
static struct sha256 checksum_of(struct sha256 name, const uint8_t *start, uint32_t count)
{
    struct sha256 checksum;

    crypto_auth_hmacsha256(checksum.bytes, start, REFERENCES_SIZE(count) - sizeof checksum,
                           name.bytes);
    return checksum;
}

int references_append(struct buffer *object, struct sha256 name, const struct cipher *cipher,
                      const struct chunk_index *index, struct error *err)
{
    uint8_t *start = object->data + object->size, *at = start;
    uint32_t count = (uint32_t)index->count;

    if (object->capacity - object->size < REFERENCES_SIZE(count))
        return error_set(err, ENOBUFS, "an index has no room for the names of its chunks");
    for (uint32_t i = 0; i < count; i++) {
        struct sha256 chunk = cipher_name(cipher, index->chunks[i].digest);

        at = mempcpy(at, &chunk, sizeof chunk);
    }
    at = mempcpy(at, &count, sizeof count);

    struct sha256 checksum = checksum_of(name, start, count);
    memcpy(at, &checksum, sizeof checksum);
    object->size += REFERENCES_SIZE(count);
    return 0;
}

int references_split(struct references *references, struct buffer *object, struct sha256 name,
                     struct error *err)
{
    const uint8_t *end = object->data + object->size;
    uint32_t count = UINT32_MAX;

    if (object->size >= REFERENCES_SIZE(0))
        memcpy(&count, end - REFERENCES_SIZE(0), sizeof count);
    if (count > CHUNKS_MAX || object->size < REFERENCES_SIZE(count))
        return error_set(err, EBADMSG, "its list of chunks does not fit it");

    const uint8_t *start = end - REFERENCES_SIZE(count);
    struct sha256 checksum = checksum_of(name, start, count);
    if (memcmp(&checksum, end - sizeof checksum, sizeof checksum) != 0)
        return error_set(err, EBADMSG, "its list of chunks does not have its checksum");
    *references = (struct references){(const struct sha256 *)start, count};
    object->size -= REFERENCES_SIZE(count);
    return 0;
}

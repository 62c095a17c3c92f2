#include "transfer/payload.h"

#include <string.h>

#include "base/text.h"
#include "snapshot/image.h"
#include "transfer/references.h"

int payload_plan(struct worker *worker, struct payload *payload, struct error *err)
{
    (void)worker;
    if (chunks_plan(&payload->index, payload->fd, err) < 0)
        return error_wrap(err, "%s", payload->file->name);
    payload->file->contents.pages = layer_index_data_pages(&payload->index.data);
    payload->moves = true;
    return 0;
}

int payload_read_chunk(struct worker *worker, struct payload *payload, struct chunk *chunk,
                       struct error *err)
{
    struct buffer *plain = &worker->codec.plain;

    if (chunk_read(&payload->index, chunk, payload->fd, plain->data) < 0)
        return error_errno(err, "cannot read %s", payload->file->name);
    plain->size = chunk->pages * PAGE_BYTES;
    chunk->digest = sha256_of(plain->data, plain->size);
    return 0;
}

int payload_pack_chunk(struct worker *worker, const struct payload *payload,
                       const struct chunk *chunk, struct error *err)
{
    const struct session *session = worker->session;
    struct codec *codec = &worker->codec;

    TRY(codec_pack(codec, codec->plain.data, chunk->pages * PAGE_BYTES, err));
    if (!session_encrypts(session, payload))
        return 0;
    return cipher_encrypt(&session->cipher, &codec->packed, name_of_chunk(session, payload, chunk),
                          err);
}

/* Makes room for an index of `size` bytes that lists `chunks` chunks. */
static int reserve_for_index(struct worker *worker, const struct payload *payload, size_t size,
                             size_t chunks, struct error *err)
{
    if (session_encrypts(worker->session, payload))
        size += CIPHER_OVERHEAD + REFERENCES_SIZE(chunks);
    return codec_reserve(&worker->codec, size, err);
}

int payload_pack_index(struct worker *worker, struct payload *payload, struct error *err)
{
    struct contents *contents = &payload->file->contents;
    AUTO(blob_free) struct blob encoded = {0};

    TRY(chunks_encode(&payload->index, &encoded, err));
    text_copy(contents->index, sizeof contents->index,
              sha256_text(sha256_of(encoded.data, encoded.size)).text);
    TRY(reserve_for_index(worker, payload, encoded.size, payload->index.count, err));
    TRY(codec_pack(&worker->codec, encoded.data, encoded.size, err));
    if (!session_encrypts(worker->session, payload))
        return 0;

    const struct cipher *cipher = &worker->session->cipher;
    struct sha256 name = name_of_index(worker->session, payload);
    TRY(cipher_encrypt(cipher, &worker->codec.packed, name, err));
    return references_append(&worker->codec.packed, name, cipher, &payload->index, err);
}

int payload_digest(struct worker *worker, struct payload *payload, struct error *err)
{
    TRY(codec_reserve(&worker->codec, CHUNK_SIZE_MAX, err));
    TRY(payload_plan(worker, payload, err));
    for (size_t i = 0; i < payload->index.count; i++)
        TRY(payload_read_chunk(worker, payload, &payload->index.chunks[i], err));
    return payload_pack_index(worker, payload, err);
}

int payload_expect_index(struct worker *worker, const struct payload *payload, struct error *err)
{
    uint64_t pages = payload->file->contents.pages;

    return reserve_for_index(worker, payload, chunks_encoded_max(pages), MIN(pages, CHUNKS_MAX),
                             err);
}

int payload_take_index(struct worker *worker, struct payload *payload, struct error *err)
{
    const struct bundle_file *file = payload->file;
    struct codec *codec = &worker->codec;

    if (session_encrypts(worker->session, payload)) {
        struct sha256 name = name_of_index(worker->session, payload);

        TRY(references_split(&(struct references){0}, &codec->packed, name, err));
        TRY(cipher_decrypt(&worker->session->cipher, &codec->packed, name, err));
    }
    TRY(codec_unpack(codec, chunks_encoded_max(file->contents.pages), file->contents.index, err));
    TRY(chunks_decode(&payload->index, codec->plain.data, codec->plain.size, err));
    if (payload->index.data.size != file->size ||
        layer_index_data_pages(&payload->index.data) != file->contents.pages)
        return error_set(err, EBADMSG, "it does not fit the manifest");
    if (payload->fd >= 0 && ftruncate(payload->fd, (off_t)file->size) < 0)
        return error_errno(err, "cannot write %s", file->name);
    return 0;
}

static int write_plain(struct worker *worker, const struct payload *payload,
                       const struct chunk *chunk, struct error *err)
{
    if (chunk_write(&payload->index, chunk, payload->fd, worker->codec.plain.data) < 0)
        return error_errno(err, "cannot write %s", payload->file->name);
    return 0;
}

int payload_take_chunk(struct worker *worker, const struct payload *payload,
                       const struct chunk *chunk, struct error *err)
{
    const struct session *session = worker->session;
    size_t size = chunk->pages * PAGE_BYTES;

    if (session_encrypts(session, payload))
        TRY(cipher_decrypt(&session->cipher, &worker->codec.packed,
                           name_of_chunk(session, payload, chunk), err));
    TRY(codec_unpack(&worker->codec, size, sha256_text(chunk->digest).text, err));
    if (worker->codec.plain.size != size)
        return error_set(err, EBADMSG, "it does not fit its index");
    worker->session->chunks_moved++;
    return write_plain(worker, payload, chunk, err);
}

static bool holds(struct worker *worker, const struct payload *payload, const struct chunk *chunk,
                  int fd)
{
    uint8_t *pages = worker->codec.plain.data;

    if (chunk_read(&payload->index, chunk, fd, pages) < 0 || page_is_zero(pages))
        return false;

    struct sha256 found = sha256_of(pages, chunk->pages * PAGE_BYTES);
    return memcmp(&found, &chunk->digest, sizeof found) == 0;
}

int payload_find_chunk(struct worker *worker, const struct payload *payload,
                       const struct chunk *chunk, struct error *err)
{
    if (!payload->resumes || !holds(worker, payload, chunk, payload->fd)) {
        if (payload->seed < 0 || !holds(worker, payload, chunk, payload->seed))
            return 0;
        TRY(write_plain(worker, payload, chunk, err));
    }
    worker->session->chunks_skipped++;
    return 1;
}

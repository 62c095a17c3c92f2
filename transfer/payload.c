#include "transfer/payload.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "snapshot/image.h"
#include "transfer/references.h"

int cargo_plan(struct worker *worker, struct cargo *cargo, struct error *err)
{
    (void)worker;
    if (chunks_plan(&cargo->index, cargo->fd, err) < 0)
        return error_wrap(err, "%s", cargo->file->name);
    cargo->file->contents.pages = layer_index_data_pages(&cargo->index.data);
    cargo->moves = true;
    return 0;
}

int cargo_read_chunk(struct worker *worker, struct cargo *cargo, struct chunk *chunk,
                     struct error *err)
{
    struct buffer *plain = &worker->codec.plain;

    if (chunk_read(&cargo->index, chunk, cargo->fd, plain->data) < 0)
        return error_errno(err, "cannot read %s", cargo->file->name);
    plain->size = chunk->pages * PAGE_BYTES;
    chunk->digest = sha256_of(plain->data, plain->size);
    return 0;
}

int cargo_pack_chunk(struct worker *worker, const struct cargo *cargo, const struct chunk *chunk,
                     struct error *err)
{
    const struct job *job = worker->job;
    struct codec *codec = &worker->codec;

    TRY(codec_pack(codec, codec->plain.data, chunk->pages * PAGE_BYTES, err));
    if (!job_encrypts(job, cargo))
        return 0;
    return cipher_encrypt(&job->cipher, &codec->packed, name_of_chunk(job, cargo, chunk), err);
}

/* Makes room for an index of `size` bytes that lists so many chunks. */
static int reserve_for_index(struct worker *worker, const struct cargo *cargo, size_t size,
                             size_t chunks, struct error *err)
{
    if (job_encrypts(worker->job, cargo))
        size += CIPHER_OVERHEAD + REFERENCES_SIZE(chunks);
    return codec_reserve(&worker->codec, size, err);
}

static int encrypt_index(struct worker *worker, const struct cargo *cargo, struct error *err)
{
    const struct cipher *cipher = &worker->job->cipher;
    struct sha256 name = name_of_index(worker->job, cargo);

    TRY(cipher_encrypt(cipher, &worker->codec.packed, name, err));
    return references_append(&worker->codec.packed, name, cipher, &cargo->index, err);
}

static int decrypt_index(struct worker *worker, const struct cargo *cargo, struct error *err)
{
    struct sha256 name = name_of_index(worker->job, cargo);
    struct references unused;

    TRY(references_split(&unused, &worker->codec.packed, name, err));
    return cipher_decrypt(&worker->job->cipher, &worker->codec.packed, name, err);
}

int cargo_pack_index(struct worker *worker, struct cargo *cargo, struct error *err)
{
    struct contents *contents = &cargo->file->contents;
    AUTO(blob_free) struct blob encoded = {0};

    TRY(chunks_encode(&cargo->index, &encoded, err));
    text_copy(contents->index, sizeof contents->index,
              sha256_text(sha256_of(encoded.data, encoded.size)).text);
    TRY(reserve_for_index(worker, cargo, encoded.size, cargo->index.count, err));
    TRY(codec_pack(&worker->codec, encoded.data, encoded.size, err));
    return job_encrypts(worker->job, cargo) ? encrypt_index(worker, cargo, err) : 0;
}

int cargo_digest(struct worker *worker, struct cargo *cargo, struct error *err)
{
    TRY(codec_reserve(&worker->codec, CHUNK_SIZE_MAX, err));
    TRY(cargo_plan(worker, cargo, err));
    for (size_t i = 0; i < cargo->index.count; i++)
        TRY(cargo_read_chunk(worker, cargo, &cargo->index.chunks[i], err));
    return cargo_pack_index(worker, cargo, err);
}

int cargo_expect_index(struct worker *worker, const struct cargo *cargo, struct error *err)
{
    uint64_t pages = cargo->file->contents.pages;

    return reserve_for_index(worker, cargo, chunks_encoded_max(pages), MIN(pages, CHUNKS_MAX), err);
}

int cargo_take_index(struct worker *worker, struct cargo *cargo, struct error *err)
{
    const struct parcel_file *file = cargo->file;
    struct codec *codec = &worker->codec;

    TRY(job_encrypts(worker->job, cargo) ? decrypt_index(worker, cargo, err) : 0);
    TRY(codec_unpack(codec, chunks_encoded_max(file->contents.pages), file->contents.index, err));
    TRY(chunks_decode(&cargo->index, codec->plain.data, codec->plain.size, err));
    if (cargo->index.data.size != file->size ||
        layer_index_data_pages(&cargo->index.data) != file->contents.pages)
        return error_set(err, EBADMSG, "it does not fit the manifest");
    if (cargo->fd >= 0 && ftruncate(cargo->fd, (off_t)file->size) < 0)
        return error_errno(err, "cannot write %s", file->name);
    return 0;
}

static int write_plain(struct worker *worker, const struct cargo *cargo, const struct chunk *chunk,
                       struct error *err)
{
    if (chunk_write(&cargo->index, chunk, cargo->fd, worker->codec.plain.data) < 0)
        return error_errno(err, "cannot write %s", cargo->file->name);
    return 0;
}

int cargo_take_chunk(struct worker *worker, const struct cargo *cargo, const struct chunk *chunk,
                     struct error *err)
{
    const struct job *job = worker->job;
    size_t size = chunk->pages * PAGE_BYTES;

    if (job_encrypts(job, cargo))
        TRY(cipher_decrypt(&job->cipher, &worker->codec.packed, name_of_chunk(job, cargo, chunk),
                           err));
    TRY(codec_unpack(&worker->codec, size, sha256_text(chunk->digest).text, err));
    if (worker->codec.plain.size != size)
        return error_set(err, EBADMSG, "it does not fit its index");
    worker->job->chunks_moved++;
    return write_plain(worker, cargo, chunk, err);
}

static bool holds(struct worker *worker, const struct cargo *cargo, const struct chunk *chunk,
                  int fd)
{
    uint8_t *pages = worker->codec.plain.data;

    if (chunk_read(&cargo->index, chunk, fd, pages) < 0 || page_is_zero(pages))
        return false;

    struct sha256 found = sha256_of(pages, chunk->pages * PAGE_BYTES);
    return memcmp(&found, &chunk->digest, sizeof found) == 0;
}

int cargo_find_chunk(struct worker *worker, const struct cargo *cargo, const struct chunk *chunk,
                     struct error *err)
{
    if (!cargo->resumes || !holds(worker, cargo, chunk, cargo->fd)) {
        if (cargo->kin < 0 || !holds(worker, cargo, chunk, cargo->kin))
            return 0;
        TRY(write_plain(worker, cargo, chunk, err));
    }
    worker->job->chunks_skipped++;
    return 1;
}

/* A parcel as one stream: the manifest, each file's index, and then all chunks in any order. */
#include <errno.h>
#include <string.h>

#include "base/io.h"
#include "transfer/envelope.h"
#include "transfer/payload.h"
#include "transfer/transport.h"

#define STREAM_MAGIC "DAYFLYEX"
#define STREAM_VERSION 1

struct start {
    char magic[8];
    uint32_t version, manifest_size;
};

/* Ahead of each object. */
struct label {
    uint32_t file, chunk, size;
};

#define LABEL_OF_INDEX UINT32_MAX

static int write_two(struct job *job, const void *head, size_t head_size, const void *body,
                     size_t size, struct error *err)
{
    pthread_mutex_lock(&job->stream_lock);

    bool failed =
        io_write(job->stream, head, head_size) < 0 || io_write(job->stream, body, size) < 0;
    if (failed)
        error_record_errno(err, "cannot write the stream");
    pthread_mutex_unlock(&job->stream_lock);
    job->bytes_moved += head_size + size;
    return failed ? -1 : 0;
}

static int write_packed(struct worker *worker, const struct cargo *cargo, uint32_t chunk,
                        struct error *err)
{
    const struct buffer *packed = &worker->codec.packed;
    struct label label = {(uint32_t)(cargo - worker->job->cargo), chunk, (uint32_t)packed->size};

    return write_two(worker->job, &label, sizeof label, packed->data, packed->size, err);
}

static int write_chunk(struct worker *worker, struct cargo *cargo, struct chunk *chunk,
                       struct error *err)
{
    struct codec *codec = &worker->codec;

    if (chunk_read(&cargo->index, chunk, cargo->fd, codec->plain.data) < 0)
        return error_errno(err, "cannot read %s", cargo->file->name);
    TRY(cargo_pack_chunk(worker, cargo, chunk, err));
    worker->job->chunks_moved++;
    return write_packed(worker, cargo, (uint32_t)(chunk - cargo->index.chunks), err);
}

static int write_start(struct job *job, struct error *err)
{
    AUTO_FREE char *text = envelope_write(job, err);

    if (!text)
        return -1;

    struct start start = {STREAM_MAGIC, STREAM_VERSION, (uint32_t)strlen(text)};
    return write_two(job, &start, sizeof start, text, start.manifest_size, err);
}

/* The manifest has the digests, so the files are read twice. */
static int export(struct job *job, struct error *err)
{
    TRY(job_each_file(job, cargo_plan, err));
    TRY(job_each_chunk(job, "reading", cargo_read_chunk, err));
    TRY(job_each_file(job, cargo_pack_index, err));
    TRY(write_start(job, err));
    for (struct cargo *cargo = job->cargo; cargo < job->cargo + job->parcel.count; cargo++) {
        TRY(cargo_pack_index(job->workers, cargo, err));
        TRY(write_packed(job->workers, cargo, LABEL_OF_INDEX, err));
    }
    return job_each_chunk(job, "exporting", write_chunk, err);
}

static int read_exactly(struct job *job, void *data, size_t size, struct error *err)
{
    ssize_t count = io_read(job->stream, data, size);

    if (count < 0)
        return error_errno(err, "cannot read the stream");
    job->bytes_moved += (size_t)count;
    return (size_t)count < size ? error_set(err, EBADMSG, "the stream is cut short") : 0;
}

static int read_manifest(struct job *job, struct error *err)
{
    char text[PARCEL_SIZE_MAX];
    struct start start = {0};

    if (read_exactly(job, &start, sizeof start, err) < 0 && err->code != EBADMSG)
        return -1;
    if (memcmp(start.magic, STREAM_MAGIC, sizeof start.magic) != 0 || start.version == 0)
        return error_set(err, EBADMSG, "the stream is not one that Dayfly has exported");
    if (start.version > STREAM_VERSION)
        return error_set(err, EBADMSG, "the stream has version %u, newer than this build's %d",
                         start.version, STREAM_VERSION);
    if (start.manifest_size > sizeof text)
        return error_set(err, EBADMSG, "the stream's manifest is too large: the limit is %d KiB",
                         (int)(PARCEL_SIZE_MAX / KIB));
    TRY(read_exactly(job, text, start.manifest_size, err));
    return envelope_read(job, text, start.manifest_size, err);
}

static int damaged(const char *how, struct error *err)
{
    return error_set(err, EBADMSG, "the stream is damaged: %s", how);
}

static int read_packed(struct worker *worker, struct label *label, struct error *err)
{
    struct buffer *packed = &worker->codec.packed;

    TRY(read_exactly(worker->job, label, sizeof *label, err));
    if (label->size > packed->capacity)
        return error_set(err, EBADMSG,
                         "the stream is damaged: a part is too large: the limit is %zu bytes",
                         packed->capacity);
    packed->size = label->size;
    return read_exactly(worker->job, packed->data, packed->size, err);
}

static int blame(const struct cargo *cargo, struct error *err)
{
    return err->code != EBADMSG
               ? -1
               : error_wrap(err, "the stream is damaged in a part of %s", cargo->file->name);
}

static int read_index(struct worker *worker, struct cargo *cargo, struct error *err)
{
    struct label label;

    TRY(cargo_expect_index(worker, cargo, err));
    TRY(read_packed(worker, &label, err));
    if (label.file != cargo - worker->job->cargo || label.chunk != LABEL_OF_INDEX)
        return damaged("a part is out of place", err);
    return cargo_take_index(worker, cargo, err) < 0 ? blame(cargo, err) : 0;
}

/* A chunk that came twice would stand in for one that never comes. */
static int read_next_chunk(struct worker *worker, struct label *label, struct error *err)
{
    struct job *job = worker->job;

    TRY(read_packed(worker, label, err));
    if (label->file >= job->parcel.count || label->chunk >= job->cargo[label->file].index.count ||
        job->cargo[label->file].arrived[label->chunk])
        return damaged("a part is out of place", err);
    job->cargo[label->file].arrived[label->chunk] = true;
    return 0;
}

/* There is a step for each chunk, but it takes whichever comes next. */
static int read_chunk(struct worker *worker, struct cargo *cargo, struct chunk *chunk,
                      struct error *err)
{
    struct job *job = worker->job;
    struct label label;

    pthread_mutex_lock(&job->stream_lock);

    int result = job->stream_broken ? 1 : read_next_chunk(worker, &label, err);
    job->stream_broken = result != 0;
    pthread_mutex_unlock(&job->stream_lock);
    if (result != 0)
        return result;

    cargo = &job->cargo[label.file];
    chunk = &cargo->index.chunks[label.chunk];
    if (cargo->fd < 0)
        job->chunks_skipped++;
    else if (cargo_take_chunk(worker, cargo, chunk, err) < 0)
        return blame(cargo, err);
    return 0;
}

/* The files that this host has come by too, and are dropped. */
static int import(struct job *job, struct error *err)
{
    for (struct cargo *cargo = job->cargo; cargo < job->cargo + job->parcel.count; cargo++) {
        TRY(read_index(job->workers, cargo, err));
        if (!(cargo->arrived = calloc(cargo->index.count + 1, sizeof *cargo->arrived)))
            return error_set(err, ENOMEM, "out of memory");
        cargo->moves = true;
    }
    return job_each_chunk(job, "importing", read_chunk, err);
}

const struct carrier carrier_of_stream = {export, read_manifest, import};

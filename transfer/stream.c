/* A bundle as one stream: the manifest, each file's index, and then all chunks in any order. */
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

/* The header that comes before each object in the stream. */
struct label {
    uint32_t file, chunk, size;
};

#define LABEL_OF_INDEX UINT32_MAX

static int write_two(struct session *session, const void *head, size_t head_size, const void *body,
                     size_t size, struct error *err)
{
    pthread_mutex_lock(&session->stream_lock);

    bool failed =
        io_write(session->stream, head, head_size) < 0 || io_write(session->stream, body, size) < 0;
    if (failed)
        error_record_errno(err, "cannot write the stream");
    pthread_mutex_unlock(&session->stream_lock);
    session->bytes_moved += head_size + size;
    return failed ? -1 : 0;
}

static int write_packed(struct worker *worker, const struct payload *payload, uint32_t chunk,
                        struct error *err)
{
    const struct buffer *packed = &worker->codec.packed;
    struct label label = {(uint32_t)(payload - worker->session->payload), chunk,
                          (uint32_t)packed->size};

    return write_two(worker->session, &label, sizeof label, packed->data, packed->size, err);
}

static int write_chunk(struct worker *worker, struct payload *payload, struct chunk *chunk,
                       struct error *err)
{
    struct codec *codec = &worker->codec;

    if (chunk_read(&payload->index, chunk, payload->fd, codec->plain.data) < 0)
        return error_errno(err, "cannot read %s", payload->file->name);
    TRY(payload_pack_chunk(worker, payload, chunk, err));
    worker->session->chunks_moved++;
    return write_packed(worker, payload, (uint32_t)(chunk - payload->index.chunks), err);
}

static int write_start(struct session *session, struct error *err)
{
    AUTO_FREE char *text = envelope_write(session, err);

    if (!text)
        return -1;

    struct start start = {STREAM_MAGIC, STREAM_VERSION, (uint32_t)strlen(text)};
    return write_two(session, &start, sizeof start, text, start.manifest_size, err);
}

/* The manifest comes first and needs the digests, so the files are read twice. */
static int export(struct session *session, struct error *err)
{
    TRY(session_each_file(session, payload_plan, err));
    TRY(session_each_chunk(session, "reading", payload_read_chunk, err));
    TRY(session_each_file(session, payload_pack_index, err));
    TRY(write_start(session, err));
    for (struct payload *payload = session->payload;
         payload < session->payload + session->bundle.count; payload++) {
        TRY(payload_pack_index(session->workers, payload, err));
        TRY(write_packed(session->workers, payload, LABEL_OF_INDEX, err));
    }
    return session_each_chunk(session, "exporting", write_chunk, err);
}

static int read_exactly(struct session *session, void *data, size_t size, struct error *err)
{
    ssize_t count = io_read(session->stream, data, size);

    if (count < 0)
        return error_errno(err, "cannot read the stream");
    session->bytes_moved += (size_t)count;
    return (size_t)count < size ? error_set(err, EBADMSG, "the stream is cut short") : 0;
}

static int read_manifest(struct session *session, struct error *err)
{
    char text[BUNDLE_SIZE_MAX];
    struct start start = {0};

    if (read_exactly(session, &start, sizeof start, err) < 0 && err->code != EBADMSG)
        return -1;
    if (memcmp(start.magic, STREAM_MAGIC, sizeof start.magic) != 0 || start.version == 0)
        return error_set(err, EBADMSG, "the stream is not one that Dayfly has exported");
    if (start.version > STREAM_VERSION)
        return error_set(err, EBADMSG, "the stream has version %u, newer than this build's %d",
                         start.version, STREAM_VERSION);
    if (start.manifest_size > sizeof text)
        return error_set(err, EBADMSG, "the stream's manifest is too large: the limit is %d KiB",
                         (int)(BUNDLE_SIZE_MAX / KIB));
    TRY(read_exactly(session, text, start.manifest_size, err));
    return envelope_read(session, text, start.manifest_size, err);
}

static int damaged(const char *how, struct error *err)
{
    return error_set(err, EBADMSG, "the stream is damaged: %s", how);
}

static int read_packed(struct worker *worker, struct label *label, struct error *err)
{
    struct buffer *packed = &worker->codec.packed;

    TRY(read_exactly(worker->session, label, sizeof *label, err));
    if (label->size > packed->capacity)
        return error_set(err, EBADMSG,
                         "the stream is damaged: a part is too large: the limit is %zu bytes",
                         packed->capacity);
    packed->size = label->size;
    return read_exactly(worker->session, packed->data, packed->size, err);
}

static int explain_failure(const struct payload *payload, struct error *err)
{
    return err->code != EBADMSG
               ? -1
               : error_wrap(err, "the stream is damaged in a part of %s", payload->file->name);
}

static int read_index(struct worker *worker, struct payload *payload, struct error *err)
{
    struct label label;

    TRY(payload_expect_index(worker, payload, err));
    TRY(read_packed(worker, &label, err));
    if (label.file != payload - worker->session->payload || label.chunk != LABEL_OF_INDEX)
        return damaged("a part is out of place", err);
    return payload_take_index(worker, payload, err) < 0 ? explain_failure(payload, err) : 0;
}

/* A chunk that comes twice is refused, or it would be counted in place of one that never comes. */
static int read_next_chunk(struct worker *worker, struct label *label, struct error *err)
{
    struct session *session = worker->session;

    TRY(read_packed(worker, label, err));
    if (label->file >= session->bundle.count ||
        label->chunk >= session->payload[label->file].index.count ||
        session->payload[label->file].arrived[label->chunk])
        return damaged("a part is out of place", err);
    session->payload[label->file].arrived[label->chunk] = true;
    return 0;
}

/* The pass runs one step for each chunk, but a step ignores its arguments and takes whichever chunk
 * comes next in the stream. */
static int read_chunk(struct worker *worker, struct payload *payload, struct chunk *chunk,
                      struct error *err)
{
    struct session *session = worker->session;
    struct label label;

    pthread_mutex_lock(&session->stream_lock);

    int result = session->stream_broken ? 1 : read_next_chunk(worker, &label, err);
    session->stream_broken = result != 0;
    pthread_mutex_unlock(&session->stream_lock);
    if (result != 0)
        return result;

    payload = &session->payload[label.file];
    chunk = &payload->index.chunks[label.chunk];
    if (payload->fd < 0)
        session->chunks_skipped++;
    else if (payload_take_chunk(worker, payload, chunk, err) < 0)
        return explain_failure(payload, err);
    return 0;
}

/* The stream also carries the files that this host already has. Their chunks are read and
 * dropped. */
static int import(struct session *session, struct error *err)
{
    for (struct payload *payload = session->payload;
         payload < session->payload + session->bundle.count; payload++) {
        TRY(read_index(session->workers, payload, err));
        if (!(payload->arrived = calloc(payload->index.count + 1, sizeof *payload->arrived)))
            return error_set(err, ENOMEM, "out of memory");
        payload->moves = true;
    }
    return session_each_chunk(session, "importing", read_chunk, err);
}

const struct transport stream_transport = {export, read_manifest, import};

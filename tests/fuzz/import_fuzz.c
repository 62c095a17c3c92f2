/* Fuzzes the import of exported streams. After a successful import, every chunk of every file must
 * match its digest. */
#include "tests/fuzz/fuzz.h"
#include "transfer/payload.h"
#include "transfer/transport.h"

static struct session session;

static void close_session(void)
{
    for (size_t i = 0; i < BUNDLE_FILES_MAX; i++)
        fd_close(&session.payload[i].fd);
    fd_close(&session.stream);
    session_free(&session);
}

/* The first file is one that the host has already. */
static int import(struct input input)
{
    struct error err;

    session_init(&session);
    session.stream = file_holding(input.data, input.size);
    MUST(lseek(session.stream, 0, SEEK_SET) == 0);
    TRY(stream_transport.read_manifest(&session, &err));
    for (size_t i = 1; i < session.bundle.count; i++)
        session.payload[i].fd = file_holding("", 0);
    return stream_transport.fill(&session, &err);
}

void fuzz_start(void)
{
    uint8_t stream[4 * KIB];
    struct error err;

    session_init(&session);
    session.bundle = (struct bundle){BUNDLE_SNAPSHOT,
                                     "a",
                                     "b",
                                     3,
                                     {{"state", 1}, {"disk.0", 2}, {"disk.1", 9 * PAGE_BYTES + 1}}};
    session.payload[0].fd = file_holding("c", 1);
    session.payload[1].fd = file_holding("de", 2);
    session.payload[2].fd = file_holding("f", 1);
    patch(session.payload[2].fd, 9 * PAGE_BYTES, "g", 1);
    session.stream = file_holding("", 0);
    MUST(stream_transport.send(&session, &err) == 0);

    ssize_t size = pread(session.stream, stream, sizeof stream, 0);
    close_session();
    MUST(size > 0 && import((struct input){stream, (size_t)size}) == 0);
    close_session();
    fuzz_seed(stream, (size_t)size);
}

static void check_file(struct payload *payload)
{
    struct error err;

    MUST(length_of(payload->fd) == payload->file->size);
    for (size_t i = 0; i < payload->index.count; i++) {
        struct chunk found = payload->index.chunks[i];

        MUST(payload_read_chunk(session.workers, payload, &found, &err) == 0);
        MUST(memcmp(&found.digest, &payload->index.chunks[i].digest, sizeof found.digest) == 0);
    }
}

void fuzz_one(struct input input)
{
    if (import(input) == 0) {
        for (size_t i = 1; i < session.bundle.count; i++)
            check_file(&session.payload[i]);
    }
    close_session();
}

/* Exported streams. Once one has been taken, each chunk of each file has its digest. */
#include "tests/fuzz/fuzz.h"
#include "transfer/payload.h"
#include "transfer/transport.h"

static struct job job;

static void close_job(void)
{
    for (size_t i = 0; i < PARCEL_FILES_MAX; i++)
        fd_close(&job.cargo[i].fd);
    fd_close(&job.stream);
    job_free(&job);
}

/* The first file is one that the host has already. */
static int import(struct input input)
{
    struct error err;

    job_init(&job);
    job.stream = file_holding(input.data, input.size);
    MUST(lseek(job.stream, 0, SEEK_SET) == 0);
    TRY(carrier_of_stream.read_manifest(&job, &err));
    for (size_t i = 1; i < job.parcel.count; i++)
        job.cargo[i].fd = file_holding("", 0);
    return carrier_of_stream.fill(&job, &err);
}

void fuzz_start(void)
{
    uint8_t stream[4 * KIB];
    struct error err;

    job_init(&job);
    job.parcel = (struct parcel){PARCEL_SNAPSHOT,
                                 "a",
                                 "b",
                                 3,
                                 {{"state", 1}, {"disk.0", 2}, {"disk.1", 9 * PAGE_BYTES + 1}}};
    job.cargo[0].fd = file_holding("c", 1);
    job.cargo[1].fd = file_holding("de", 2);
    job.cargo[2].fd = file_holding("f", 1);
    patch(job.cargo[2].fd, 9 * PAGE_BYTES, "g", 1);
    job.stream = file_holding("", 0);
    MUST(carrier_of_stream.send(&job, &err) == 0);

    ssize_t size = pread(job.stream, stream, sizeof stream, 0);
    close_job();
    MUST(size > 0 && import((struct input){stream, (size_t)size}) == 0);
    close_job();
    fuzz_seed(stream, (size_t)size);
}

static void check_file(struct cargo *cargo)
{
    struct error err;

    MUST(length_of(cargo->fd) == cargo->file->size);
    for (size_t i = 0; i < cargo->index.count; i++) {
        struct chunk found = cargo->index.chunks[i];

        MUST(cargo_read_chunk(job.workers, cargo, &found, &err) == 0);
        MUST(memcmp(&found.digest, &cargo->index.chunks[i].digest, sizeof found.digest) == 0);
    }
}

void fuzz_one(struct input input)
{
    if (import(input) == 0) {
        for (size_t i = 1; i < job.parcel.count; i++)
            check_file(&job.cargo[i]);
    }
    close_job();
}

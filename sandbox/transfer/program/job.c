#include "sandbox/transfer/program/job.h"

#include <inttypes.h>
#include <search.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define REPORT_EVERY_MS 1000

/* One pass over the files or the chunks. */
static struct {
    pthread_mutex_t lock;
    file_step *for_file;
    chunk_step *for_chunk;
    const char *doing;
    size_t file, chunk; /* that come next */
    uint64_t pages_done, pages;
    int64_t next_report;
    void *keys; /* a tree of those that steps have asked with */
    struct error *err;
    bool failed;
} pass = {PTHREAD_MUTEX_INITIALIZER};

void job_init(struct job *job)
{
    *job = (struct job){.stream = -1, .stream_lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < PARCEL_FILES_MAX; i++)
        job->cargo[i] = (struct cargo){&job->parcel.files[i], -1, -1};
    for (size_t i = 0; i < JOB_WORKERS; i++)
        job->workers[i].job = job;
}

void job_free(struct job *job)
{
    for (size_t i = 0; i < PARCEL_FILES_MAX; i++) {
        chunks_free(&job->cargo[i].index);
        free(job->cargo[i].arrived);
    }
    for (size_t i = 0; i < JOB_WORKERS; i++)
        codec_free(&job->workers[i].codec);
}

/* These two are called with the lock held. */

static struct cargo *take_next(struct job *job, struct chunk **chunk)
{
    for (; !pass.failed && pass.file < job->parcel.count; pass.file++, pass.chunk = 0) {
        struct cargo *cargo = &job->cargo[pass.file];

        if (pass.for_file)
            return &job->cargo[pass.file++];
        if (cargo->moves && pass.chunk < cargo->index.count) {
            *chunk = &cargo->index.chunks[pass.chunk++];
            return cargo;
        }
    }
    return NULL;
}

static int count_done(const struct job *job, const struct chunk *chunk, struct error *err)
{
    char line[96];

    pass.pages_done += chunk ? chunk->pages : 0;
    if (!job->report || !pass.doing || clock_now() < pass.next_report)
        return 0;
    pass.next_report = deadline_in_ms(REPORT_EVERY_MS);
    text_format(line, sizeof line, "%s: %" PRIu64 " of %" PRIu64 " MiB", pass.doing,
                pass.pages_done * PAGE_BYTES / MIB, howmany(pass.pages * PAGE_BYTES, MIB));
    return job->report(line, err);
}

static int take_step(struct worker *worker, struct cargo *cargo, struct chunk *chunk,
                     struct error *err)
{
    TRY(codec_reserve(&worker->codec, CHUNK_SIZE_MAX, err));
    return chunk ? pass.for_chunk(worker, cargo, chunk, err) : pass.for_file(worker, cargo, err);
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct chunk *chunk = NULL;
    struct error err;

    pthread_mutex_lock(&pass.lock);
    for (struct cargo *cargo; (cargo = take_next(worker->job, &chunk));) {
        pthread_mutex_unlock(&pass.lock);

        int result = take_step(worker, cargo, chunk, &err);
        pthread_mutex_lock(&pass.lock);
        if ((result < 0 || count_done(worker->job, chunk, &err) < 0) && !pass.failed) {
            pass.failed = true;
            *pass.err = err;
        }
    }
    pthread_mutex_unlock(&pass.lock);
    return NULL;
}

/* This thread is the first worker. If others cannot be had, it does their share. */
static int run(struct job *job, size_t steps, struct error *err)
{
    size_t started = 1;

    pass.file = pass.chunk = pass.pages_done = 0;
    pass.next_report = deadline_in_ms(REPORT_EVERY_MS);
    pass.err = err;
    pass.failed = false;
    while (started < MIN(steps, JOB_WORKERS) &&
           pthread_create(&job->workers[started].thread, NULL, work, &job->workers[started]) == 0)
        started++;
    work(&job->workers[0]);
    while (--started > 0)
        pthread_join(job->workers[started].thread, NULL);
    tdestroy(pass.keys, free);
    pass.keys = NULL;
    return pass.failed ? -1 : 0;
}

int job_each_file(struct job *job, file_step *step, struct error *err)
{
    pass.for_file = step;
    pass.doing = NULL;
    return run(job, job->parcel.count, err);
}

int job_each_chunk(struct job *job, const char *doing, chunk_step *step, struct error *err)
{
    size_t steps = 0;

    pass.for_file = NULL;
    pass.for_chunk = step;
    pass.doing = doing;
    pass.pages = 0;
    for (const struct cargo *cargo = job->cargo; cargo < job->cargo + job->parcel.count; cargo++) {
        steps += cargo->moves ? cargo->index.count : 0;
        pass.pages += cargo->moves ? cargo->file->contents.pages : 0;
    }
    return run(job, steps, err);
}

struct key key_of_manifest(const struct job *job)
{
    struct key key;

    text_format(key.text, sizeof key.text, "%s" LOCATION_ENDING, job->location.name);
    return key;
}

static struct key key_in(const struct job *job, const struct cargo *cargo, const char *folder,
                         const char *digest)
{
    struct key key;

    text_format(key.text, sizeof key.text, "%s.%s/%s",
                cargo->file->private ? job->location.name : "", folder, digest);
    return key;
}

struct key key_of_index(const struct job *job, const struct cargo *cargo)
{
    return key_in(job, cargo, "indexes", cargo->file->contents.index);
}

struct key key_of_chunk(const struct job *job, const struct cargo *cargo, const struct chunk *chunk)
{
    return key_in(job, cargo, "chunks", sha256_text(chunk->digest).text);
}

static int compare_keys(const void *one, const void *other)
{
    return strcmp(one, other);
}

/* With no memory to note the key in, the work is only done twice. */
bool job_is_first_with(struct key key)
{
    char *copy = strdup(key.text);

    pthread_mutex_lock(&pass.lock);

    char **node = copy ? tsearch(copy, &pass.keys, compare_keys) : NULL;
    bool kept = node && *node == copy;
    pthread_mutex_unlock(&pass.lock);
    if (!kept)
        free(copy);
    return kept || !node;
}

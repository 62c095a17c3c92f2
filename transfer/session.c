#include "transfer/session.h"

#include <inttypes.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define REPORT_EVERY_MS 1000

/* One pass over the files, the chunks or some numbers. */
static struct {
    pthread_mutex_t lock;
    file_step *for_file;
    chunk_step *for_chunk;
    number_step *for_number;
    void *context;
    size_t numbers;
    const char *doing;
    size_t file, chunk, number; /* that come next */
    uint64_t pages_done, pages;
    void *keys; /* a tree of those that steps have asked with */
    struct error *err;
    bool failed;
} pass = {PTHREAD_MUTEX_INITIALIZER};

void job_init(struct job *job)
{
    *job = (struct job){.stream = -1, .stream_lock = PTHREAD_MUTEX_INITIALIZER};
    job->next_report = deadline_in_ms(REPORT_EVERY_MS);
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

int job_report(struct job *job, struct error *err, const char *format, ...)
{
    int64_t due = job->next_report;
    char line[160];
    va_list arguments;

    if (!job->report || clock_now() < due ||
        !atomic_compare_exchange_strong(&job->next_report, &due, deadline_in_ms(REPORT_EVERY_MS)))
        return 0;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    return job->report(line, err);
}

/* What one step works on: a number, a file, or a chunk of a file. */
struct task {
    size_t number;
    struct cargo *cargo;
    struct chunk *chunk;
};

/* These two are called with the lock held. */

static bool take_next(struct job *job, struct task *task)
{
    if (pass.for_number) {
        task->number = pass.number++;
        return !pass.failed && task->number < pass.numbers;
    }
    for (; !pass.failed && pass.file < job->parcel.count; pass.file++, pass.chunk = 0) {
        task->cargo = &job->cargo[pass.file];
        if (pass.for_file) {
            pass.file++;
            return true;
        }
        if (task->cargo->moves && pass.chunk < task->cargo->index.count) {
            task->chunk = &task->cargo->index.chunks[pass.chunk++];
            return true;
        }
    }
    return false;
}

static int count_done(struct job *job, const struct chunk *chunk, struct error *err)
{
    if (!chunk || !pass.doing)
        return 0;
    pass.pages_done += chunk->pages;
    return job_report(job, err, "%s: %" PRIu64 " of %" PRIu64 " MiB", pass.doing,
                      pass.pages_done * PAGE_BYTES / MIB, howmany(pass.pages * PAGE_BYTES, MIB));
}

static int take_step(struct worker *worker, struct task task, struct error *err)
{
    if (pass.for_number)
        return pass.for_number(worker, task.number, pass.context, err);
    TRY(codec_reserve(&worker->codec, CHUNK_SIZE_MAX, err));
    return task.chunk ? pass.for_chunk(worker, task.cargo, task.chunk, err)
                      : pass.for_file(worker, task.cargo, err);
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct task task = {0};
    struct error err;

    pthread_mutex_lock(&pass.lock);
    while (take_next(worker->job, &task)) {
        pthread_mutex_unlock(&pass.lock);

        int result = take_step(worker, task, &err);
        pthread_mutex_lock(&pass.lock);
        if ((result < 0 || count_done(worker->job, task.chunk, &err) < 0) && !pass.failed) {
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

    pass.file = pass.chunk = pass.number = pass.pages_done = 0;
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
    pass.for_number = NULL;
    return pass.failed ? -1 : 0;
}

int job_each_file(struct job *job, file_step *step, struct error *err)
{
    pass.for_file = step;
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

int job_each_number(struct job *job, size_t count, number_step *step, void *context,
                    struct error *err)
{
    pass.for_number = step;
    pass.context = context;
    pass.numbers = count;
    return run(job, count, err);
}

struct key key_of_manifest(const struct job *job)
{
    struct key key;

    text_format(key.text, sizeof key.text, "%s" LOCATION_ENDING, job->location.name);
    return key;
}

bool job_encrypts(const struct job *job, const struct cargo *cargo)
{
    return job->cipher.is_on && !cargo->file->plain;
}

struct sha256 name_of_index(const struct job *job, const struct cargo *cargo)
{
    struct sha256 digest = {0};

    sha256_parse(&digest, cargo->file->contents.index);
    return job_encrypts(job, cargo) ? cipher_name(&job->cipher, digest) : digest;
}

struct sha256 name_of_chunk(const struct job *job, const struct cargo *cargo,
                            const struct chunk *chunk)
{
    return job_encrypts(job, cargo) ? cipher_name(&job->cipher, chunk->digest) : chunk->digest;
}

struct key key_of_object(const char *owner, const char *folder, struct sha256 name)
{
    struct key key;

    text_format(key.text, sizeof key.text, "%s.%s/%s", owner, folder, sha256_text(name).text);
    return key;
}

static const char *owner_of(const struct job *job, const struct cargo *cargo)
{
    return cargo->file->private ? job->location.name : "";
}

struct key key_of_index(const struct job *job, const struct cargo *cargo)
{
    return key_of_object(owner_of(job, cargo), "indexes", name_of_index(job, cargo));
}

struct key key_of_chunk(const struct job *job, const struct cargo *cargo, const struct chunk *chunk)
{
    return key_of_object(owner_of(job, cargo), "chunks", name_of_chunk(job, cargo, chunk));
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

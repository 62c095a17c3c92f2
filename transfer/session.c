#include "transfer/session.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

#define REPORT_EVERY_MS 1000

/* One pass over the files, the chunks or some numbers. */
static struct pass {
    file_step *for_file;
    chunk_step *for_chunk;
    number_step *for_number;
    void *context;
    size_t numbers;
    const char *doing;
    size_t file, chunk, number; /* the next of each to be handed to a worker */
    uint64_t pages_done, pages;
    json_t *keys; /* the keys that session_is_first_with has seen */
    struct error *err;
    bool failed;
} pass;

static pthread_mutex_t pass_lock = PTHREAD_MUTEX_INITIALIZER;

void session_init(struct session *session)
{
    *session = (struct session){.stream = -1, .stream_lock = PTHREAD_MUTEX_INITIALIZER};
    session->next_report = deadline_in_ms(REPORT_EVERY_MS);
    for (size_t i = 0; i < BUNDLE_FILES_MAX; i++)
        session->payload[i] = (struct payload){&session->bundle.files[i], -1, -1};
    for (size_t i = 0; i < SESSION_WORKERS; i++)
        session->workers[i].session = session;
}

void session_free(struct session *session)
{
    for (size_t i = 0; i < BUNDLE_FILES_MAX; i++) {
        chunks_free(&session->payload[i].index);
        free(session->payload[i].arrived);
    }
    for (size_t i = 0; i < SESSION_WORKERS; i++)
        codec_free(&session->workers[i].codec);
}

int session_report(struct session *session, struct error *err, const char *format, ...)
{
    int64_t due = session->next_report;
    char line[160];
    va_list arguments;

    if (!session->report || clock_now() < due ||
        !atomic_compare_exchange_strong(&session->next_report, &due,
                                        deadline_in_ms(REPORT_EVERY_MS)))
        return 0;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    return session->report(line, err);
}

/* What one step works on: a number, a file, or a chunk of a file. */
struct task {
    size_t number;
    struct payload *payload;
    struct chunk *chunk;
};

/* Finds the next task of the pass. The caller holds the lock. */
static bool take_next(struct session *session, struct task *task)
{
    if (pass.for_number) {
        task->number = pass.number++;
        return !pass.failed && task->number < pass.numbers;
    }
    for (; !pass.failed && pass.file < session->bundle.count; pass.file++, pass.chunk = 0) {
        task->payload = &session->payload[pass.file];
        if (pass.for_file) {
            pass.file++;
            return true;
        }
        if (task->payload->moves && pass.chunk < task->payload->index.count) {
            task->chunk = &task->payload->index.chunks[pass.chunk++];
            return true;
        }
    }
    return false;
}

/* Counts a finished chunk, and reports the progress. The caller holds the lock. */
static int count_done(struct session *session, const struct chunk *chunk, struct error *err)
{
    if (!chunk || !pass.doing)
        return 0;
    pass.pages_done += chunk->pages;
    return session_report(session, err, "%s: %" PRIu64 " of %" PRIu64 " MiB", pass.doing,
                          pass.pages_done * PAGE_BYTES / MIB,
                          howmany(pass.pages * PAGE_BYTES, MIB));
}

static int take_step(struct worker *worker, struct task task, struct error *err)
{
    if (pass.for_number)
        return pass.for_number(worker, task.number, pass.context, err);
    TRY(codec_reserve(&worker->codec, CHUNK_SIZE_MAX, err));
    return task.chunk ? pass.for_chunk(worker, task.payload, task.chunk, err)
                      : pass.for_file(worker, task.payload, err);
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct task task = {0};
    struct error err;

    pthread_mutex_lock(&pass_lock);
    while (take_next(worker->session, &task)) {
        pthread_mutex_unlock(&pass_lock);

        int result = take_step(worker, task, &err);
        pthread_mutex_lock(&pass_lock);
        if ((result < 0 || count_done(worker->session, task.chunk, &err) < 0) && !pass.failed) {
            pass.failed = true;
            *pass.err = err;
        }
    }
    pthread_mutex_unlock(&pass_lock);
    return NULL;
}

/* The calling thread is the first worker. If other threads cannot be started, it does their
 * share. */
static int run(struct session *session, size_t steps, struct error *err)
{
    size_t started = 1;

    pass.keys = json_object();
    pass.err = err;
    while (started < MIN(steps, SESSION_WORKERS) &&
           pthread_create(&session->workers[started].thread, NULL, work,
                          &session->workers[started]) == 0)
        started++;
    work(&session->workers[0]);
    while (--started > 0)
        pthread_join(session->workers[started].thread, NULL);
    json_decref(pass.keys);
    return pass.failed ? -1 : 0;
}

int session_each_file(struct session *session, file_step *step, struct error *err)
{
    pass = (struct pass){.for_file = step};
    return run(session, session->bundle.count, err);
}

int session_each_chunk(struct session *session, const char *doing, chunk_step *step,
                       struct error *err)
{
    size_t steps = 0;

    pass = (struct pass){.for_chunk = step, .doing = doing};
    for (const struct payload *payload = session->payload;
         payload < session->payload + session->bundle.count; payload++) {
        steps += payload->moves ? payload->index.count : 0;
        pass.pages += payload->moves ? payload->file->contents.pages : 0;
    }
    return run(session, steps, err);
}

int session_each_number(struct session *session, size_t count, number_step *step, void *context,
                        struct error *err)
{
    pass = (struct pass){.for_number = step, .context = context, .numbers = count};
    return run(session, count, err);
}

struct key key_of_manifest(const struct session *session)
{
    struct key key;

    text_format(key.text, sizeof key.text, "%s" LOCATION_ENDING, session->location.name);
    return key;
}

bool session_encrypts(const struct session *session, const struct payload *payload)
{
    return session->cipher.is_on && !payload->file->plain;
}

struct sha256 name_of_index(const struct session *session, const struct payload *payload)
{
    struct sha256 digest = {0};

    sha256_parse(&digest, payload->file->contents.index);
    return session_encrypts(session, payload) ? cipher_name(&session->cipher, digest) : digest;
}

struct sha256 name_of_chunk(const struct session *session, const struct payload *payload,
                            const struct chunk *chunk)
{
    return session_encrypts(session, payload) ? cipher_name(&session->cipher, chunk->digest)
                                              : chunk->digest;
}

struct key key_of_object(const char *owner, const char *folder, struct sha256 name)
{
    struct key key;

    text_format(key.text, sizeof key.text, "%s.%s/%s", owner, folder, sha256_text(name).text);
    return key;
}

static const char *owner_of(const struct session *session, const struct payload *payload)
{
    return payload->file->private ? session->location.name : "";
}

struct key key_of_index(const struct session *session, const struct payload *payload)
{
    return key_of_object(owner_of(session, payload), "indexes", name_of_index(session, payload));
}

struct key key_of_chunk(const struct session *session, const struct payload *payload,
                        const struct chunk *chunk)
{
    return key_of_object(owner_of(session, payload), "chunks",
                         name_of_chunk(session, payload, chunk));
}

/* If there is no memory to note the key, the only harm is that the work is done twice. */
bool session_is_first_with(struct key key)
{
    pthread_mutex_lock(&pass_lock);

    bool is_first = !json_object_get(pass.keys, key.text);
    json_object_set_new(pass.keys, key.text, json_true());
    pthread_mutex_unlock(&pass_lock);
    return is_first;
}

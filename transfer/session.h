/* One bundle's transfer, and the threads that share its work. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "transfer/bundle.h"
#include "transfer/cipher.h"

#define SESSION_WORKERS 8

/* The state of the transfer of one file. It has the same number as that file in the bundle. */
struct payload {
    struct bundle_file *file;
    int fd;
    int seed;     /* a file that may have some of its chunks, in the same places; or -1 */
    bool moves;   /* the other side lacks the file, so it must be transferred */
    bool resumes; /* an earlier attempt has written part of the file */
    struct chunk_index index;
    bool *arrived; /* for each chunk, whether it has arrived from the stream */
};

struct worker {
    struct session *session;
    struct codec codec;
    struct connection connection;
    pthread_t thread;
};

/* A pass calls a step for each file, or for each chunk of the files that move. */
typedef int file_step(struct worker *worker, struct payload *payload, struct error *err);
typedef int chunk_step(struct worker *worker, struct payload *payload, struct chunk *chunk,
                       struct error *err);
/* A pass can also call a step for each number below a count. */
typedef int number_step(struct worker *worker, size_t number, void *context, struct error *err);

struct session {
    struct bundle bundle;
    struct payload payload[BUNDLE_FILES_MAX];
    const struct store *store; /* NULL for a stream */
    struct location location;
    int stream;
    struct cipher cipher;
    bool repair;
    bool doubts_indexes; /* an index in the store is no proof that its chunks are there */

    /* Receives a line of progress about once a second. If it fails, the work stops. It may be
     * NULL. */
    int (*report)(const char *line, struct error *err);
    _Atomic int64_t next_report;
    _Atomic uint64_t bytes_moved, chunks_moved, chunks_skipped;
    pthread_mutex_t stream_lock;
    bool stream_broken;
    struct worker workers[SESSION_WORKERS];
};

void session_init(struct session *session);
void session_free(struct session *session);

/* Each of these runs one pass, with several steps in parallel, and stops at the first step that
 * fails. `doing` is the first word of the lines of progress, or NULL for none. */
int session_each_file(struct session *session, file_step *step, struct error *err);
int session_each_chunk(struct session *session, const char *doing, chunk_step *step,
                       struct error *err);
int session_each_number(struct session *session, size_t count, number_step *step, void *context,
                        struct error *err);

/* Passes a line of progress on, unless the last one was less than a second ago. */
int session_report(struct session *session, struct error *err, const char *format, ...)
    PRINTF_LIKE(3, 4);

bool session_encrypts(const struct session *session, const struct payload *payload);

/* An object's name is the digest of its content, or a keyed hash of that digest if the object is
 * encrypted. */
struct sha256 name_of_index(const struct session *session, const struct payload *payload);
struct sha256 name_of_chunk(const struct session *session, const struct payload *payload,
                            const struct chunk *chunk);

/* The paths of objects, in the store's folder. */
struct key {
    char text[160];
};

/* `folder` is "indexes" or "chunks", and `owner` is empty unless the object is private. */
struct key key_of_object(const char *owner, const char *folder, struct sha256 name);
struct key key_of_manifest(const struct session *session);
struct key key_of_index(const struct session *session, const struct payload *payload);
struct key key_of_chunk(const struct session *session, const struct payload *payload,
                        const struct chunk *chunk);

/* Returns false if another step of this pass has already asked with that key. Chunks and files can
 * be identical, and a store may take seconds over two simultaneous writes of one object. */
bool session_is_first_with(struct key key);

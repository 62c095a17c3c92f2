/* One bundle's transfer, and the threads that share its work. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "transfer/bundle.h"
#include "transfer/cipher.h"

#define SESSION_WORKERS 8

/* Goes with the bundle's file of the same number. */
struct payload {
    struct bundle_file *file;
    int fd;
    int seed;     /* a file that may have some of its chunks, in the same places; or -1 */
    bool moves;   /* the other side lacks it */
    bool resumes; /* an earlier try has written some of it */
    struct chunk_index index;
    bool *arrived; /* from a stream, for each chunk */
};

struct worker {
    struct session *session;
    struct codec codec;
    struct connection connection;
    pthread_t thread;
};

/* A step of the work, for each file, or for each chunk of those that move. */
typedef int file_step(struct worker *worker, struct payload *payload, struct error *err);
typedef int chunk_step(struct worker *worker, struct payload *payload, struct chunk *chunk,
                       struct error *err);
/* A step for each number below a count. */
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

    /* Is told how it goes, about once a second. Failure stops the work. May be NULL. */
    int (*report)(const char *line, struct error *err);
    _Atomic int64_t next_report;
    _Atomic uint64_t bytes_moved, chunks_moved, chunks_skipped;
    pthread_mutex_t stream_lock;
    bool stream_broken;
    struct worker workers[SESSION_WORKERS];
};

void session_init(struct session *session);
void session_free(struct session *session);

/* Each takes several steps at a time, and stops at the first that fails. `doing` starts the lines
 * of progress. */
int session_each_file(struct session *session, file_step *step, struct error *err);
int session_each_chunk(struct session *session, const char *doing, chunk_step *step,
                       struct error *err);
int session_each_number(struct session *session, size_t count, number_step *step, void *context,
                        struct error *err);

/* Passes a line of progress on, unless the last one was less than a second ago. */
int session_report(struct session *session, struct error *err, const char *format, ...)
    PRINTF_LIKE(3, 4);

bool session_encrypts(const struct session *session, const struct payload *payload);

/* What an object is called: the digest of its content, unless it is encrypted. */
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

/* For a step: false if another of this pass has asked with that key. Chunks and files can be alike,
 * and a store may take seconds over two writes of one object at once. */
bool session_is_first_with(struct key key);

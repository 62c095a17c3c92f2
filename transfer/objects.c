/* Moves a bundle as objects in a store. Chunks are written before their index, and indexes before
 * the manifest, so whatever a reader can find is complete. */
#include <errno.h>
#include <string.h>

#include "transfer/catalog.h"
#include "transfer/envelope.h"
#include "transfer/lease.h"
#include "transfer/payload.h"
#include "transfer/transport.h"

#define PUSH_ATTEMPTS 3
#define PRUNE_POLL_MS 500

static int store_lacks(struct worker *worker, const struct payload *payload, struct key key,
                       struct error *err)
{
    const struct session *session = worker->session;
    int has = session->repair || payload->file->private
                  ? 0
                  : session->store->has(&worker->connection, key.text, err);

    return has < 0 ? -1 : !has;
}

static int put(struct worker *worker, struct key key, const void *data, size_t size,
               struct error *err)
{
    TRY(worker->session->store->put(&worker->connection, key.text, data, size, err));
    worker->session->bytes_moved += size;
    return 0;
}

static int put_packed(struct worker *worker, struct key key, struct error *err)
{
    return put(worker, key, worker->codec.packed.data, worker->codec.packed.size, err);
}

static int store_lacks_file(struct worker *worker, const struct payload *payload, struct error *err)
{
    if (!payload->file->contents.index[0] || worker->session->doubts_indexes)
        return 1;
    return store_lacks(worker, payload, key_of_index(worker->session, payload), err);
}

/* An encrypted bundle may use a file that the store has in the clear, but adds no such file. */
static int settle_if_plain(struct worker *worker, struct payload *payload, struct error *err)
{
    if (!payload->file->contents.index[0]) {
        TRY(payload_digest(worker, payload, err));
        chunks_free(&payload->index);
        payload->moves = false;
    }

    int lacks = store_lacks_file(worker, payload, err);
    payload->file->plain = lacks == 0;
    return lacks;
}

/* A file whose index the store has need not even be read. */
static int plan_if_lacked(struct worker *worker, struct payload *payload, struct error *err)
{
    int lacks = payload->file->plain ? settle_if_plain(worker, payload, err) : 1;

    if (lacks > 0)
        lacks = store_lacks_file(worker, payload, err);
    return lacks > 0 ? payload_plan(worker, payload, err) : lacks;
}

static int push_chunk(struct worker *worker, struct payload *payload, struct chunk *chunk,
                      struct error *err)
{
    struct session *session = worker->session;

    TRY(payload_read_chunk(worker, payload, chunk, err));

    struct key key = key_of_chunk(session, payload, chunk);
    int lacks = session_is_first_with(key) ? store_lacks(worker, payload, key, err) : 0;
    TRY(lacks);
    ++*(lacks ? &session->chunks_moved : &session->chunks_skipped);
    if (!lacks)
        return 0;
    TRY(payload_pack_chunk(worker, payload, chunk, err));
    return put_packed(worker, key, err);
}

static int push_index(struct worker *worker, struct payload *payload, struct error *err)
{
    if (!payload->moves)
        return 0;
    TRY(payload_pack_index(worker, payload, err));

    struct key key = key_of_index(worker->session, payload);
    return session_is_first_with(key) ? put_packed(worker, key, err) : 0;
}

static int push_manifest(struct session *session, struct error *err)
{
    AUTO_FREE char *text = envelope_write(session, err);

    return text ? put(session->workers, key_of_manifest(session), text, strlen(text), err) : -1;
}

static int wait_for_prunes(struct lease *lease, struct survey *survey, struct error *err)
{
    for (;;) {
        TRY(lease_survey(lease, survey, err));
        if (survey->prunes == 0)
            return 0;
        usleep(PRUNE_POLL_MS * 1000);
        TRY(session_report(lease->session, err,
                           "waiting for a prune to end, or for its lock to expire"));
    }
}

/* Returns 1 if the lock was held throughout. Otherwise a prune may have removed any part. */
static int push_under_lock(struct session *session, struct lease *lease, struct error *err)
{
    struct survey survey;

    TRY(lease_take(lease, session, false, err));
    TRY(wait_for_prunes(lease, &survey, err));
    if (!survey.is_held)
        return 0;
    if (survey.name_is_contested)
        return error_set(err, EEXIST, "a %s is being pushed to that name",
                         bundle_kinds[!session->bundle.kind]);
    TRY(catalog_check_replacement(session, err));
    TRY(session_each_file(session, plan_if_lacked, err));
    TRY(session_each_chunk(session, "pushing", push_chunk, err));
    TRY(lease_survey(lease, &survey, err));
    if (!survey.is_held)
        return 0;
    TRY(session_each_file(session, push_index, err));
    TRY(push_manifest(session, err));
    TRY(lease_survey(lease, &survey, err));
    return survey.is_held;
}

static int push(struct session *session, struct error *err)
{
    for (int attempts = 0; attempts < PUSH_ATTEMPTS; attempts++) {
        struct lease lease = {0};
        int whole = push_under_lock(session, &lease, err);

        lease_release(&lease, whole < 0 ? err : NULL);
        if (whole != 0)
            return whole < 0 ? -1 : 0;
        session->doubts_indexes = true;
        for (size_t i = 0; i < session->bundle.count; i++)
            chunks_free(&session->payload[i].index);
    }
    error_record(err, EIO, "its lock in the store was lost %d times", PUSH_ATTEMPTS);
    return error_hint(err, "the store must list an object as soon as it has been written");
}

static int get(struct worker *worker, struct key key, struct error *err)
{
    TRY(worker->session->store->get(&worker->connection, key.text, &worker->codec.packed, err));
    worker->session->bytes_moved += worker->codec.packed.size;
    return 0;
}

/* Explains an error about a missing or damaged object of `file`, and returns -1. */
static int explain_failure(const char *file, struct key key, struct error *err)
{
    if (err->code == ENOENT)
        error_record(err, EBADMSG, "%s, a part of %s, is missing from the store", key.text, file);
    else if (err->code == EBADMSG)
        error_record_context(err, "%s, a part of %s, is damaged", key.text, file);
    else
        return -1;
    err->code = EUCLEAN;
    return error_hint(err, "push it again with --repair, from a host that has it");
}

static int pull_index(struct worker *worker, struct payload *payload, struct error *err)
{
    struct key key = key_of_index(worker->session, payload);

    if (!payload->moves)
        return 0;
    TRY(payload_expect_index(worker, payload, err));
    if (get(worker, key, err) < 0 || payload_take_index(worker, payload, err) < 0)
        return explain_failure(payload->file->name, key, err);
    return 0;
}

static int pull_chunk(struct worker *worker, struct payload *payload, struct chunk *chunk,
                      struct error *err)
{
    struct key key = key_of_chunk(worker->session, payload, chunk);
    int found = payload_find_chunk(worker, payload, chunk, err);

    if (found != 0)
        return found;
    if (get(worker, key, err) < 0 || payload_take_chunk(worker, payload, chunk, err) < 0)
        return explain_failure(payload->file->name, key, err);
    return 0;
}

int objects_read_indexes(struct session *session, struct error *err)
{
    return session_each_file(session, pull_index, err);
}

/* Without the key, nothing says how large the index may be. */
int objects_read_references(struct session *session, struct sha256 index,
                            struct references *references, struct error *err)
{
    struct key key = key_of_object("", "indexes", index);
    struct worker *worker = session->workers;
    size_t most = chunks_encoded_max(UINT64_MAX) + CIPHER_OVERHEAD + REFERENCES_SIZE(CHUNKS_MAX);

    TRY(codec_reserve(&worker->codec, most, err));
    if (get(worker, key, err) < 0 ||
        references_split(references, &worker->codec.packed, index, err) < 0)
        return explain_failure("an encrypted file", key, err);
    return 0;
}

static int pull(struct session *session, struct error *err)
{
    TRY(objects_read_indexes(session, err));
    return session_each_chunk(session, "pulling", pull_chunk, err);
}

const struct transport object_transport = {push, catalog_read, pull};

static int remove_once(struct worker *worker, struct key key, struct error *err)
{
    return session_is_first_with(key)
               ? worker->session->store->remove(&worker->connection, key.text, err)
               : 0;
}

static int remove_index(struct worker *worker, struct payload *payload, struct error *err)
{
    payload->moves &= payload->file->private;
    if (!payload->moves || !payload->file->contents.index[0])
        return 0;
    return remove_once(worker, key_of_index(worker->session, payload), err);
}

static int remove_chunk(struct worker *worker, struct payload *payload, struct chunk *chunk,
                        struct error *err)
{
    static const struct sha256 never_read;

    if (memcmp(&chunk->digest, &never_read, sizeof never_read) == 0)
        return 0;
    return remove_once(worker, key_of_chunk(worker->session, payload, chunk), err);
}

void objects_withdraw(struct session *session)
{
    struct error err;

    if (session->store->remove(&session->workers->connection, key_of_manifest(session).text,
                               &err) == 0 &&
        session_each_file(session, remove_index, &err) == 0)
        session_each_chunk(session, NULL, remove_chunk, &err);
}

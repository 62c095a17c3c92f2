#include "transfer/catalog.h"

#include <string.h>

static int fetch(struct session *session, struct key key, struct error *err)
{
    struct worker *worker = session->workers;

    TRY(codec_reserve(&worker->codec, BUNDLE_SIZE_MAX, err));
    return session->store->get(&worker->connection, key.text, &worker->codec.packed, err);
}

static int fetch_to_parse(struct session *session, struct key key, struct error *err)
{
    if (fetch(session, key, err) == 0) {
        session->bytes_moved += session->workers->codec.packed.size;
        return 0;
    }
    if (err->code != EBADMSG)
        return -1;
    return error_wrap(err, "its manifest is refused, as it must be a file of at most %d KiB",
                      (int)(BUNDLE_SIZE_MAX / KIB));
}

int catalog_read(struct session *session, struct error *err)
{
    const struct buffer *text = &session->workers->codec.packed;

    if (fetch_to_parse(session, key_of_manifest(session), err) == 0)
        return envelope_read(session, text->data, text->size, err);
    if (err->code != ENOENT)
        return -1;
    error_record(err, ENOENT, "the store has nothing of that name");
    if (strcmp(strrchr(session->location.name, '.') ?: "", LOCATION_ENDING) == 0)
        error_record_hint(err, "leave " LOCATION_ENDING " out of the URL");
    return -1;
}

int catalog_outline(struct session *session, struct key key, struct outline *outline,
                    struct error *err)
{
    const struct buffer *text = &session->workers->codec.packed;

    TRY(fetch_to_parse(session, key, err));
    return envelope_outline(outline, text->data, text->size, err);
}

/* Callers look at single keys and do not validate the manifest, so that one of a later version is
 * protected from replacement too. */
static int peek(struct session *session, json_t **manifest, struct error *err)
{
    const struct buffer *text = &session->workers->codec.packed;

    if (fetch(session, key_of_manifest(session), err) < 0)
        return err->code == ENOENT || err->code == EBADMSG ? 0 : -1;
    *manifest = json_parse(text->data, text->size, err);
    return 0;
}

static int check_kind(struct session *session, json_t *manifest, enum bundle_kind kind,
                      struct error *err)
{
    const char *found = json_get_string(manifest, "kind");

    if (!found || strcmp(found, bundle_kinds[kind]) == 0)
        return 0;
    error_record(err, EEXIST, "the store has a %.32s of that name, which a %s may not replace",
                 found, bundle_kinds[kind]);
    return error_hint(err, "choose another name or folder, or delete %s from the store",
                      key_of_manifest(session).text);
}

int catalog_check_kind(struct session *session, enum bundle_kind kind, struct error *err)
{
    AUTO_JSON *manifest = NULL;

    TRY(peek(session, &manifest, err));
    return check_kind(session, manifest, kind, err);
}

int catalog_check_replacement(struct session *session, struct error *err)
{
    AUTO_JSON *manifest = NULL;

    TRY(peek(session, &manifest, err));
    TRY(check_kind(session, manifest, session->bundle.kind, err));
    if (session->cipher.is_on || !json_object_get(manifest, "encrypted"))
        return 0;
    error_record(err, EEXIST, "what the store has of that name is encrypted, and this push is not");
    return error_hint(err, "give --key-file, or delete %s from the store to push without a key",
                      key_of_manifest(session).text);
}

struct search {
    struct key key;
    int64_t written;
};

static int note_time(void *context, const struct object *object, struct error *err)
{
    struct search *search = context;

    (void)err;
    if (strcmp(object->key, search->key.text) == 0)
        search->written = object->written;
    return 0;
}

int catalog_find_time(struct session *session, int64_t *written, struct error *err)
{
    struct search search = {key_of_manifest(session)};

    TRY(session->store->list(&session->workers->connection, search.key.text, note_time, &search,
                             err));
    *written = search.written;
    return 0;
}

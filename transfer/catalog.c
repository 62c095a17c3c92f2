#include "transfer/catalog.h"

#include <errno.h>
#include <string.h>

static int fetch(struct job *job, struct key key, struct error *err)
{
    struct worker *worker = job->workers;

    TRY(codec_reserve(&worker->codec, PARCEL_SIZE_MAX, err));
    return job->store->get(&worker->line, key.text, &worker->codec.packed, err);
}

static int fetch_to_parse(struct job *job, struct key key, struct error *err)
{
    if (fetch(job, key, err) == 0) {
        job->bytes_moved += job->workers->codec.packed.size;
        return 0;
    }
    if (err->code != EBADMSG)
        return -1;
    return error_wrap(err, "its manifest is refused, as it must be a file of at most %d KiB",
                      (int)(PARCEL_SIZE_MAX / KIB));
}

int catalog_read(struct job *job, struct error *err)
{
    const struct buffer *text = &job->workers->codec.packed;

    TRY(fetch_to_parse(job, key_of_manifest(job), err));
    return envelope_read(job, text->data, text->size, err);
}

int catalog_outline(struct job *job, struct key key, struct outline *outline, struct error *err)
{
    const struct buffer *text = &job->workers->codec.packed;

    TRY(fetch_to_parse(job, key, err));
    return envelope_outline(outline, text->data, text->size, err);
}

/* Only single keys are looked at, so that a manifest of a later version is protected too. */
static int peek(struct job *job, json_t **manifest, struct error *err)
{
    const struct buffer *text = &job->workers->codec.packed;

    if (fetch(job, key_of_manifest(job), err) < 0)
        return err->code == ENOENT || err->code == EBADMSG ? 0 : -1;
    *manifest = json_parse(text->data, text->size, err);
    return 0;
}

static int check_kind(struct job *job, json_t *manifest, enum parcel_kind kind, struct error *err)
{
    const char *found = json_string_value(json_object_get(manifest, "kind"));

    if (!found || strcmp(found, parcel_kinds[kind]) == 0)
        return 0;
    error_record(err, EEXIST, "the store has a %.32s of that name, which a %s may not replace",
                 found, parcel_kinds[kind]);
    return error_hint(err, "choose another name or folder, or delete %s from the store",
                      key_of_manifest(job).text);
}

int catalog_check_kind(struct job *job, enum parcel_kind kind, struct error *err)
{
    AUTO_JSON *manifest = NULL;

    TRY(peek(job, &manifest, err));
    return check_kind(job, manifest, kind, err);
}

int catalog_check_replacement(struct job *job, struct error *err)
{
    AUTO_JSON *manifest = NULL;

    TRY(peek(job, &manifest, err));
    TRY(check_kind(job, manifest, job->parcel.kind, err));
    if (job->cipher.is_on || !json_object_get(manifest, "encrypted"))
        return 0;
    error_record(err, EEXIST, "what the store has of that name is encrypted, and this push is not");
    return error_hint(err, "give --key-file, or delete %s from the store to push without a key",
                      key_of_manifest(job).text);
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

int catalog_find_time(struct job *job, int64_t *written, struct error *err)
{
    struct search search = {key_of_manifest(job)};

    TRY(job->store->list(&job->workers->line, search.key.text, note_time, &search, err));
    *written = search.written;
    return 0;
}

#include "transfer/garbage.h"

#include <string.h>

#include "base/text.h"
#include "transfer/catalog.h"
#include "transfer/transport.h"

#define DRAFT_PREFIX ".dayfly-"
#define DRAFT_DIGITS 16
/* A cluster lends a fork to another node under such a name, until the children have started. */
#define LOAN_PREFIX "dayfly-"
#define LOAN_ABANDONED_SECONDS 86400

struct search {
    struct garbage *garbage;
    struct session *session;
    int64_t now;
    json_t *manifests; /* [key, size, time] */
    json_t *folders;   /* the keys of the folders of indexes and chunks */
};

static int check_memory(int result, struct error *err)
{
    return result < 0 ? error_set(err, ENOMEM, "the store has too many objects to hold in memory")
                      : 0;
}

static bool ends_with(const char *text, const char *ending)
{
    return strlen(text) >= strlen(ending) &&
           strcmp(text + strlen(text) - strlen(ending), ending) == 0;
}

static bool is_draft(const char *name)
{
    const char *digits = text_after(name, DRAFT_PREFIX) ?: "";

    return strspn(digits, "0123456789abcdef") == DRAFT_DIGITS && !digits[DRAFT_DIGITS];
}

static bool is_folder_of(const char *key, const char *ending)
{
    return strcmp(key, ending) == 0 || (text_after(key, LOAN_PREFIX) && ends_with(key, ending) &&
                                        text_is_name(key, HOME_NAME_MAX + strlen(ending), "._-/"));
}

static int discard(struct search *search, enum garbage_stage stage, const char *key, uint64_t size,
                   struct error *err)
{
    return check_memory(json_array_append_new(search->garbage->stages[stage],
                                              json_pack("[sI]", key, (json_int_t)size)),
                        err);
}

static int mark(struct search *search, const char *key, struct error *err)
{
    return check_memory(json_object_set_new(search->garbage->used, key, json_true()), err);
}

static int sort_top(void *context, const struct object *object, struct error *err)
{
    struct search *search = context;
    const char *key = object->key;

    if (is_draft(key))
        return discard(search, GARBAGE_CHUNKS, key, object->size, err);
    if (is_folder_of(key, ".indexes/") || is_folder_of(key, ".chunks/"))
        return check_memory(json_array_append_new(search->folders, json_string(key)), err);
    if (!ends_with(key, LOCATION_ENDING))
        return 0;
    if (!text_is_name(key, HOME_NAME_MAX + strlen(LOCATION_ENDING), "._-"))
        return error_set(err, EBADMSG, "\"%.100s\" is no name that a manifest can have", key);
    return check_memory(
        json_array_append_new(search->manifests, json_pack("[sII]", key, (json_int_t)object->size,
                                                           (json_int_t)object->written)),
        err);
}

/* An index is marked after its chunks, since a marked one is not read again. */
static int mark_plain_files(struct search *search, struct error *err)
{
    struct session *session = search->session;
    struct payload *end = session->payload + session->bundle.count;

    for (struct payload *payload = session->payload; payload < end; payload++) {
        chunks_free(&payload->index);
        payload->moves =
            !payload->file->private &&
            !json_object_get(search->garbage->used, key_of_index(session, payload).text);
    }
    TRY(objects_read_indexes(session, err));
    for (const struct payload *payload = session->payload; payload < end; payload++) {
        if (!payload->moves)
            continue;
        for (size_t i = 0; i < payload->index.count; i++)
            TRY(mark(search, key_of_chunk(session, payload, &payload->index.chunks[i]).text, err));
        TRY(mark(search, key_of_index(session, payload).text, err));
    }
    return 0;
}

static int mark_encrypted_file(struct search *search, struct sha256 index, struct error *err)
{
    struct key key = key_of_object("", "indexes", index);
    struct references references;

    if (json_object_get(search->garbage->used, key.text))
        return 0;
    TRY(objects_read_references(search->session, index, &references, err));
    for (uint32_t i = 0; i < references.count; i++)
        TRY(mark(search, key_of_object("", "chunks", references.names[i]).text, err));
    return mark(search, key.text, err);
}

static int mark_files(struct search *search, const struct outline *outline, struct error *err)
{
    search->session->bundle = outline->plain;
    TRY(mark_plain_files(search, err));
    for (size_t i = 0; i < outline->index_count; i++)
        TRY(mark_encrypted_file(search, outline->indexes[i], err));
    return 0;
}

/* Names the manifest in an error about it, and returns -1. */
static int explain_failure(struct key manifest, struct error *err)
{
    if (err->code == ENOENT || err->code == EBADMSG || err->code == EUCLEAN)
        error_record_hint(err, "push it again with --repair, or delete its manifest; nothing is "
                               "removed while a manifest or an index cannot be read");
    return error_wrap(err, "%s", manifest.text);
}

/* A loan's private objects are kept or removed together with its manifest. */
static int mark_bundle(struct search *search, json_t *listed, struct error *err)
{
    json_int_t size = json_integer_value(json_array_get(listed, 1));
    json_int_t written = json_integer_value(json_array_get(listed, 2));
    struct outline outline;
    struct key key;

    text_copy(key.text, sizeof key.text, json_string_value(json_array_get(listed, 0)));
    TRY(session_report(search->session, err, "reading %s", key.text));
    if (catalog_outline(search->session, key, &outline, err) < 0)
        return explain_failure(key, err);
    if (outline.has_private_files && text_after(key.text, LOAN_PREFIX) &&
        written < search->now - LOAN_ABANDONED_SECONDS)
        return discard(search, GARBAGE_MANIFESTS, key.text, (uint64_t)size, err);
    if (mark_files(search, &outline, err) < 0)
        return explain_failure(key, err);
    search->garbage->objects_kept++;
    return mark(search, key.text, err);
}

static bool is_used(const struct search *search, const char *key, const char *name)
{
    struct key manifest;

    if (key[0] == '.')
        return json_object_get(search->garbage->used, key) != NULL;
    text_format(manifest.text, sizeof manifest.text, "%.*s" LOCATION_ENDING,
                (int)((const char *)memrchr(key, '.', (size_t)(name - key)) - key), key);
    return json_object_get(search->garbage->used, manifest.text) != NULL;
}

static int sort_object(void *context, const struct object *object, struct error *err)
{
    struct search *search = context;
    const char *key = object->key, *name = strchr(key, '/') + 1;

    TRY(session_report(search->session, err, "listing %.*s", (int)(name - key), key));
    if (is_draft(name))
        return discard(search, GARBAGE_CHUNKS, key, object->size, err);
    if (!sha256_parse(&(struct sha256){0}, name))
        return 0;
    if (!is_used(search, key, name))
        return discard(search, strstr(key, ".indexes/") ? GARBAGE_INDEXES : GARBAGE_CHUNKS, key,
                       object->size, err);
    search->garbage->objects_kept++;
    return 0;
}

int garbage_find(struct garbage *garbage, struct session *session, int64_t now, struct error *err)
{
    AUTO_JSON *manifests = json_array();
    AUTO_JSON *folders = json_array();
    struct search search = {garbage, session, now, manifests, folders};
    struct connection *connection = &session->workers->connection;

    garbage->used = garbage->used ?: json_object();
    garbage->objects_kept = 0;
    for (size_t i = 0; i < GARBAGE_STAGES; i++) {
        json_decref(garbage->stages[i]);
        garbage->stages[i] = json_array();
    }
    TRY(session->store->list(connection, "", sort_top, &search, err));
    for (size_t i = 0; i < json_array_size(manifests); i++)
        TRY(mark_bundle(&search, json_array_get(manifests, i), err));
    for (size_t i = 0; i < json_array_size(folders); i++)
        TRY(session->store->list(connection, json_string_value(json_array_get(folders, i)),
                                 sort_object, &search, err));
    return 0;
}

void garbage_free(struct garbage *garbage)
{
    for (size_t i = 0; i < GARBAGE_STAGES; i++)
        json_decref(garbage->stages[i]);
    json_decref(garbage->used);
    *garbage = (struct garbage){0};
}

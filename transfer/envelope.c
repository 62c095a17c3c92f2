#include "transfer/envelope.h"

#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "base/text.h"

struct envelope {
    /* The other members borrow from this. It is NULL if the manifest is not an envelope. */
    json_t *document;
    const char *key_id, *encrypted;
    json_t *indexes, *plain;
    bool private;
};

#define IN_ENVELOPE(member) offsetof(struct envelope, member)

static const struct field envelope_fields[] = {
    {"key_id", FIELD_STRING, IN_ENVELOPE(key_id), true, CIPHER_ID_DIGITS, CIPHER_ID_DIGITS},
    {"encrypted", FIELD_STRING, IN_ENVELOPE(encrypted), true, 1, BUNDLE_SIZE_MAX},
    {"indexes", FIELD_STRINGS, IN_ENVELOPE(indexes), true, .max = BUNDLE_FILES_MAX},
    {"plain", FIELD_OBJECT, IN_ENVELOPE(plain)},
    {"private", FIELD_BOOL, IN_ENVELOPE(private), true},
    {0},
};

/* The context for encrypting a manifest is all zeros, which is not the name of any index or
 * chunk. */
static const struct sha256 manifest_context;

static void envelope_close(struct envelope *envelope)
{
    json_decref(envelope->document);
}

/* The bundle's name in the store is encrypted with the description, so that the store cannot answer
 * with another bundle's manifest. */
static json_t *encrypt_description(const struct session *session, struct error *err)
{
    AUTO_JSON *description = bundle_describe(&session->bundle);
    uint8_t text[BUNDLE_SIZE_MAX];
    char encoded[BASE64_SIZE(sizeof text)];
    struct buffer object = {text, 0, sizeof text};

    json_object_set_new(description, "stored_as", json_string(session->location.name));
    object.size = json_dumpb(description, (char *)text, sizeof text, JSON_COMPACT);
    if (object.size == 0 || object.size > sizeof text ||
        cipher_encrypt(&session->cipher, &object, manifest_context, err) < 0)
        return NULL;
    text_base64(encoded, text, object.size);
    return json_string(encoded);
}

static json_t *describe_envelope(const struct session *session, struct error *err)
{
    struct bundle plain = session->bundle;
    json_t *indexes = json_array();
    bool private = false;

    plain.count = 0;
    for (const struct payload *payload = session->payload;
         payload < session->payload + session->bundle.count; payload++) {
        private |= payload->file->private;
        if (!session_encrypts(session, payload))
            plain.files[plain.count++] = *payload->file;
        else if (!payload->file->private)
            json_array_append_new(indexes,
                                  json_string(sha256_text(name_of_index(session, payload)).text));
    }
    return json_pack("{si ss ss so so* sb so}", "version", ENVELOPE_VERSION, "kind",
                     bundle_kinds[plain.kind], "key_id", session->cipher.id, "indexes", indexes,
                     "plain", plain.count ? bundle_describe(&plain) : NULL, "private", private,
                     "encrypted", encrypt_description(session, err));
}

char *envelope_write(const struct session *session, struct error *err)
{
    AUTO_JSON *manifest =
        session->cipher.is_on ? describe_envelope(session, err) : bundle_describe(&session->bundle);
    char *text = json_dumps(manifest, JSON_COMPACT);

    if (!text)
        error_record(err, ENOMEM, "out of memory");
    return text;
}

/* Opens the manifest as an envelope if its version is above that of a plain manifest. Any other
 * text is left for bundle_parse to judge. */
static int envelope_open(struct envelope *envelope, const void *text, size_t size,
                         struct error *err)
{
    AUTO_JSON *document = size <= BUNDLE_SIZE_MAX ? json_parse(text, size, err) : NULL;
    int64_t version = json_get_integer(document, "version");

    if (version <= BUNDLE_VERSION)
        return 0;
    envelope->document = json_incref(document);
    if (version > ENVELOPE_VERSION)
        error_record(err, ENOTSUP, "it has version %" PRId64 ", newer than this build's %d",
                     version, ENVELOPE_VERSION);
    else if (json_read_known(document, envelope_fields, envelope, err) == 0)
        return 0;
    return bundle_refuse(err);
}

static int check_key(const struct cipher *cipher, const struct envelope *envelope,
                     struct error *err)
{
    if (!envelope->document && cipher->is_on) {
        error_record(err, EKEYREJECTED, "it is not encrypted, so anyone may have written it");
        return error_hint(err, "leave --key-file out to take it all the same");
    }
    if (envelope->document && !cipher->is_on) {
        error_record(err, EKEYREJECTED, "it is encrypted");
        return error_hint(err, "give its key with --key-file");
    }
    if (envelope->document && strcmp(envelope->key_id, cipher->id) != 0)
        return error_set(err, EKEYREJECTED, "it is encrypted with another key");
    return 0;
}

static int decrypt_description(const struct session *session, const char *encoded,
                               struct buffer *into, struct error *err)
{
    if (sodium_base642bin(into->data, into->capacity, encoded, strlen(encoded), NULL, &into->size,
                          NULL, sodium_base64_VARIANT_ORIGINAL) < 0)
        return error_set(err, EBADMSG, "\"encrypted\" is not base64");
    TRY(cipher_decrypt(&session->cipher, into, manifest_context, err));

    AUTO_JSON *description = json_parse(into->data, into->size, err);
    if (!description)
        return -1;

    const char *stored_as = json_get_string(description, "stored_as") ?: "";
    if (strcmp(stored_as, session->location.name) == 0)
        return 0;
    return stored_as[0] ? error_set(err, EBADMSG, "it was pushed as \"%.64s\"", stored_as)
                        : error_set(err, EBADMSG, "it was exported, and not pushed");
}

int envelope_read(struct session *session, const void *text, size_t size, struct error *err)
{
    AUTO(envelope_close) struct envelope envelope = {0};
    uint8_t decrypted[BUNDLE_SIZE_MAX];
    struct buffer description = {decrypted, 0, sizeof decrypted};

    TRY(envelope_open(&envelope, text, size, err));
    TRY(check_key(&session->cipher, &envelope, err));
    if (!envelope.document)
        return bundle_parse(&session->bundle, text, size, err);
    if (decrypt_description(session, envelope.encrypted, &description, err) < 0)
        return bundle_refuse(err);
    return bundle_parse(&session->bundle, description.data, description.size, err);
}

static int outline_envelope(struct outline *outline, const struct envelope *envelope,
                            struct error *err)
{
    outline->has_private_files = envelope->private;
    for (; outline->index_count < json_array_size(envelope->indexes); outline->index_count++) {
        json_t *name = json_array_get(envelope->indexes, outline->index_count);

        if (!sha256_parse(&outline->indexes[outline->index_count], json_string_value(name)))
            return error_set(err, EINVAL, "\"indexes\" must hold names of objects");
    }
    return envelope->plain ? bundle_read_whole(&outline->plain, envelope->plain, err) : 0;
}

int envelope_outline(struct outline *outline, const void *text, size_t size, struct error *err)
{
    AUTO(envelope_close) struct envelope envelope = {0};

    *outline = (struct outline){0};
    TRY(envelope_open(&envelope, text, size, err));
    if (envelope.document)
        return outline_envelope(outline, &envelope, err) < 0 ? bundle_refuse(err) : 0;
    TRY(bundle_parse(&outline->plain, text, size, err));
    for (size_t i = 0; i < outline->plain.count; i++)
        outline->has_private_files |= outline->plain.files[i].private;
    return 0;
}

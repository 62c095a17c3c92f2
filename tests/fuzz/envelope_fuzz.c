/* Fuzzes the parts of an encrypted bundle that are parsed before authentication (its manifest and
 * the end of an index), and key files. Only data encrypted with the key may be accepted as the
 * bundle. */
#include "tests/fuzz/fuzz.h"
#include "transfer/envelope.h"
#include "transfer/key_file.h"
#include "transfer/references.h"

#define DIGITS "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static const struct bundle sent = {BUNDLE_SNAPSHOT,
                                   "a",
                                   "b",
                                   3,
                                   {{"state", 1, {DIGITS, 1}, .private = true},
                                    {"disk.0", 2, {DIGITS, 1}, .plain = true},
                                    {"disk.1", 3, {DIGITS, 1}}}};
static const struct sha256 index_name = {{1}};
static struct session session;

void fuzz_start(void)
{
    struct chunk chunks[2] = {0};
    uint8_t index[256] = "encrypted";
    struct buffer object = {index, strlen("encrypted"), sizeof index};
    struct error err;

    session_init(&session);
    session.bundle = sent;
    MUST(cipher_init(&session.cipher, DIGITS, &err) == 0);

    AUTO_FREE char *text = envelope_write(&session, &err);
    MUST(text && envelope_read(&session, text, strlen(text), &err) == 0);
    fuzz_seed(text, strlen(text));
    MUST(references_append(&object, index_name, &session.cipher,
                           &(struct chunk_index){.chunks = chunks, .count = 2}, &err) == 0);
    fuzz_seed(index, object.size);
    fuzz_seed_text("\xef\xbb\xbf " DIGITS "\r\n");
}

static void try_manifest(struct input input)
{
    struct outline outline;
    struct error err;

    if (envelope_outline(&outline, input.data, input.size, &err) == 0) {
        MUST(outline.index_count <= BUNDLE_FILES_MAX);
        for (size_t i = 0; i < outline.plain.count; i++)
            MUST(sha256_parse(&(struct sha256){0}, outline.plain.files[i].contents.index));
    }
    if (envelope_read(&session, input.data, input.size, &err) < 0)
        return;

    AUTO_JSON *expected = bundle_describe(&sent);
    AUTO_JSON *found = bundle_describe(&session.bundle);
    MUST(json_equal(expected, found));
}

static void try_index(struct input input)
{
    AUTO_FREE uint8_t *copy = malloc(input.size + 1);
    struct buffer object = {memcpy(copy, input.data, input.size), input.size, input.size};
    struct references references;
    struct error err;

    if (references_split(&references, &object, index_name, &err) == 0)
        MUST(object.size + REFERENCES_SIZE(references.count) == input.size);
    MUST(cipher_decrypt(&session.cipher, &object, index_name, &err) < 0);
}

void fuzz_one(struct input input)
{
    struct bundle_key key;
    struct error err;

    try_manifest(input);
    try_index(input);
    if (key_file_parse(&key, input.data, input.size, &err) == 0)
        MUST(sha256_parse(&(struct sha256){0}, key.digits));
}

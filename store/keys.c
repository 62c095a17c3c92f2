#include "store/keys.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "store/home.h"

#define FOLDER "keys"
#define REVOKED "revoked"
#define FILE_SIZE_MAX (4 * KIB)

#define IN_KEY(member) offsetof(struct key, member)

/* The fields that are shown to the key's owner and to the operator. */
static const struct field shown_fields[] = {
    {"id", FIELD_TEXT, IN_KEY(id), true, KEY_ID_LENGTH, KEY_ID_LENGTH},
    {"name", FIELD_TEXT, IN_KEY(name), true, 1, KEY_NAME_MAX},
    {"admin", FIELD_BOOL, IN_KEY(admin)},
    {"max_sandboxes", FIELD_NUMBER, IN_KEY(sandboxes_max), true, 0, UINT32_MAX},
    {"max_snapshots", FIELD_NUMBER, IN_KEY(snapshots_max), true, 0, UINT32_MAX},
    {"max_memory_mb", FIELD_NUMBER, IN_KEY(memory_mib_max), false, 0, INT64_MAX},
    {"max_storage_bytes", FIELD_NUMBER, IN_KEY(storage_bytes_max), false, 0, INT64_MAX},
    {"created", FIELD_NUMBER, IN_KEY(created), true, 0, INT64_MAX},
    {0},
};

static const struct field stored_fields[] = {
    {"version", FIELD_NUMBER, IN_KEY(version), true, 1, KEY_VERSION},
    {"", FIELD_TABLE, .fields = shown_fields},
    {"sha256", FIELD_TEXT, IN_KEY(hash), true, 64, 64},
    {0},
};

int key_read(struct key *key, json_t *document, struct error *err)
{
    *key = (struct key){KEY_DEFAULTS};
    return json_read_known(document, stored_fields, key, err);
}

int key_parse(struct key *key, const void *text, size_t size, struct error *err)
{
    AUTO_JSON *document = json_parse(text, size, err);

    return document ? key_read(key, document, err) : -1;
}

json_t *key_describe(const struct key *key)
{
    return json_write_fields(shown_fields, key);
}

json_t *key_document(const struct key *key)
{
    return json_write_fields(stored_fields, key);
}

/* Returns -1 if no key has ever been made. */
static int find_folder(void)
{
    AUTO_CLOSE int home = home_find(HOME_SERVICE);

    return folder_open(home, FOLDER);
}

bool keys_were_made(void)
{
    AUTO_CLOSE int folder = find_folder();

    return folder >= 0;
}

int keys_find(const char *id, struct key *key, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};
    AUTO_CLOSE int folder = find_folder();

    if (folder < 0 || !text_is_name(id, KEY_ID_LENGTH, ""))
        return error_set(err, ENOENT, "there is no such key");
    TRY(file_read(folder, id, FILE_SIZE_MAX, &text, err));
    return key_parse(key, text.data, text.size, err) < 0 ? error_wrap(err, "key %s", id) : 0;
}

void key_identify(struct key *key, const char *text)
{
    uint8_t hash[crypto_hash_sha256_BYTES];

    text_copy(key->id, sizeof key->id, text_after(text, KEY_PREFIX) ?: text_after(text, FIRST_KEY_PREFIX) ?: "");
    crypto_hash_sha256(hash, (const uint8_t *)text, strlen(text));
    sodium_bin2hex(key->hash, sizeof key->hash, hash, sizeof hash);
}

int keys_authenticate(const char *text, struct key *key, struct error *err)
{
    struct key shown;

    key_identify(&shown, text);
    TRY(keys_find(shown.id, key, err));
    if (sodium_memcmp(shown.hash, key->hash, sizeof key->hash) != 0)
        return error_set(err, ENOENT, "there is no such key");
    return 0;
}

json_t *keys_list(struct error *err)
{
    AUTO_CLOSE int home = home_open(HOME_SERVICE, err);
    AUTO(folder_close) DIR *listing = home < 0 ? NULL : folder_list(home, FOLDER);
    AUTO_JSON *list = home < 0 ? NULL : json_array();

    for (const char *id; listing && (id = folder_next(listing));) {
        struct key key;
        size_t place = 0;

        if (keys_find(id, &key, err) < 0) {
            if (err->code != ENOENT)
                return NULL;
            continue;
        }
        while (place < json_array_size(list) &&
               strcmp(json_get_string(json_array_get(list, place), "name"), key.name) < 0)
            place++;
        json_array_insert_new(list, place, key_describe(&key));
    }
    return json_incref(list);
}

/* Fills `id`, or leaves it empty if no key has that name. */
static int find_by_name(const char *name, char id[KEY_ID_LENGTH + 1], struct error *err)
{
    AUTO_JSON *list = keys_list(err);

    id[0] = '\0';
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (strcmp(json_get_string(json_array_get(list, i), "name"), name) == 0)
            text_copy(id, KEY_ID_LENGTH + 1, json_get_string(json_array_get(list, i), "id"));
    }
    return list ? 0 : -1;
}

static int open_locked(struct error *err)
{
    return home_open_locked(HOME_SERVICE, FOLDER, "keys", err);
}

static int store(int folder, const struct key *key, struct error *err)
{
    AUTO_JSON *document = key_document(key);
    AUTO_FREE char *text = json_dumps(document, JSON_INDENT(2));

    if (!text)
        return error_set(err, ENOMEM, "out of memory");
    return file_store(folder, key->id, text, strlen(text), err);
}

int keys_create(struct key *key, char text[KEY_TEXT_SIZE], struct error *err)
{
    struct {
        uint32_t id;
        uint64_t secret[3];
    } random;

    TRY(home_check_name(key->name, "key", err));

    AUTO_CLOSE int folder = open_locked(err);
    TRY(folder);
    TRY(find_by_name(key->name, key->id, err));
    if (key->id[0])
        return error_set(err, EEXIST, "there is a key \"%s\" already", key->name);
    do {
        if (io_random(&random, sizeof random) < 0)
            return error_errno(err, "cannot make a key");
        text_format(key->id, sizeof key->id, "%08x", random.id);
    } while (folder_has(folder, key->id));

    text_format(text, KEY_TEXT_SIZE, KEY_PREFIX "%s%016" PRIx64 "%016" PRIx64 "%016" PRIx64,
                key->id, random.secret[0], random.secret[1], random.secret[2]);
    key_identify(key, text);
    key->created = clock_date();
    return store(folder, key, err);
}

int keys_add(const struct key *key, struct error *err)
{
    AUTO_CLOSE int folder = open_locked(err);

    return folder < 0 ? -1 : store(folder, key, err);
}

json_t *keys_ids(bool revoked)
{
    AUTO_CLOSE int home = home_find(HOME_SERVICE);
    AUTO(folder_close) DIR *listing = folder_list(home, revoked ? REVOKED : FOLDER);
    json_t *ids = json_object();

    for (const char *id; listing && (id = folder_next(listing));) {
        if (text_is_name(id, KEY_ID_LENGTH, ""))
            json_object_set_new(ids, id, json_true());
    }
    return ids;
}

/* Leaves a marker file, which keeps other nodes of a cluster from restoring the key. The key is
 * removed even if a full disk has no room for the marker. */
int keys_revoke_id(const char *id, struct error *err)
{
    AUTO_CLOSE int home = home_find(HOME_SERVICE);
    AUTO_CLOSE int marks = folder_make(home, REVOKED, 0700, err);
    AUTO_CLOSE int mark = openat(marks, id, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    AUTO_CLOSE int folder = find_folder();

    fsync(marks);
    flock(folder, LOCK_EX); /* otherwise a concurrent change of quotas could rewrite the key */
    if (folder >= 0 && ((unlinkat(folder, id, 0) < 0 && errno != ENOENT) || fsync(folder) < 0))
        return error_errno(err, "cannot revoke the key");
    return 0;
}

/* Finds a key's id. Given an id, it finds the key even if the key's file is damaged. */
static int resolve(const char *name_or_id, char id[KEY_ID_LENGTH + 1], struct error *err)
{
    id[0] = '\0';
    if (text_is_name(name_or_id, KEY_ID_LENGTH, ""))
        text_copy(id, KEY_ID_LENGTH + 1, name_or_id);

    AUTO_CLOSE int folder = find_folder();
    if (!folder_has(folder, id))
        TRY(find_by_name(name_or_id, id, err));
    if (!id[0])
        return error_set(err, ENOENT, "there is no key \"%.64s\"", name_or_id);
    return 0;
}

int keys_set_quotas(const char *name_or_id, const struct key *quotas, struct error *err)
{
    char id[KEY_ID_LENGTH + 1];
    struct key key;

    TRY(resolve(name_or_id, id, err));

    AUTO_CLOSE int folder = open_locked(err);
    TRY(folder);
    TRY(keys_find(id, &key, err));
    key.sandboxes_max = quotas->sandboxes_max ?: key.sandboxes_max;
    key.snapshots_max = quotas->snapshots_max ?: key.snapshots_max;
    key.memory_mib_max = quotas->memory_mib_max ?: key.memory_mib_max;
    key.storage_bytes_max = quotas->storage_bytes_max ?: key.storage_bytes_max;
    return store(folder, &key, err);
}

int keys_revoke(const char *name_or_id, struct error *err)
{
    char id[KEY_ID_LENGTH + 1];

    TRY(resolve(name_or_id, id, err));

    /* Two nodes of a cluster may each have made a key of that name. */
    do
        TRY(keys_revoke_id(id, err));
    while (find_by_name(name_or_id, id, err) == 0 && id[0]);
    return 0;
}

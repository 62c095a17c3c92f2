#include "store/keyring.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "store/home.h"

#define FOLDER ".keyring"
#define CURRENT "current"
#define VERSION "1."
#define ID_LENGTH (sizeof(struct keyring_id) - 1)
#define NONCE_SIZE crypto_secretbox_NONCEBYTES
#define OVERHEAD (NONCE_SIZE + crypto_secretbox_MACBYTES)
#define BASE64 sodium_base64_VARIANT_URLSAFE_NO_PADDING

static void derive(const uint8_t key[KEYRING_KEY_SIZE], const char *purpose,
                   uint8_t derived[KEYRING_KEY_SIZE])
{
    crypto_generichash(derived, KEYRING_KEY_SIZE, (const uint8_t *)purpose, strlen(purpose), key,
                       KEYRING_KEY_SIZE);
}

static int open_locked(struct error *err)
{
    return home_open_locked(HOME_SECRETS, FOLDER, "keyring", err);
}

/* The folders above the key are synced too, since nothing that it has sealed opens without it. */
static int add(int folder, const uint8_t key[KEYRING_KEY_SIZE], struct keyring_id *id,
               struct error *err)
{
    AUTO_CLOSE int home = folder_open(folder, "..");
    AUTO_CLOSE int store = folder_open(home, "..");
    uint8_t name[KEYRING_KEY_SIZE];

    derive(key, "id", name);
    sodium_bin2hex(id->text, sizeof id->text, name, ID_LENGTH / 2);
    TRY(file_store(folder, id->text, key, KEYRING_KEY_SIZE, err));
    if (fsync(home) < 0 || fsync(store) < 0)
        return error_errno(err, "cannot store the keyring");
    return file_store(folder, CURRENT, id->text, ID_LENGTH, err);
}

int keyring_find_current(struct keyring_id *id, struct error *err)
{
    AUTO(blob_free) struct blob current = {0};
    AUTO_CLOSE int folder = open_locked(err);
    uint8_t key[KEYRING_KEY_SIZE];

    TRY(folder);
    if (file_read(folder, CURRENT, ID_LENGTH, &current, err) == 0) {
        text_copy(id->text, sizeof id->text, (const char *)current.data);
        return 0;
    }
    if (err->code != ENOENT)
        return -1;
    if (io_random(key, sizeof key) < 0)
        return error_errno(err, "cannot make a key for secrets");
    return add(folder, key, id, err);
}

int keyring_adopt(const uint8_t shared[KEYRING_KEY_SIZE], struct error *err)
{
    AUTO_CLOSE int folder = open_locked(err);
    uint8_t key[KEYRING_KEY_SIZE];

    derive(shared, "keyring", key);
    return folder < 0 ? -1 : add(folder, key, &(struct keyring_id){0}, err);
}

int keyring_derive(const char *id, const char *purpose, uint8_t derived[KEYRING_KEY_SIZE],
                   struct error *err)
{
    AUTO_CLOSE int folder = home_find_entry(HOME_SECRETS, FOLDER);
    AUTO(blob_free) struct blob key = {0};

    if (!text_is_name(id, ID_LENGTH, "") || folder < 0 || !folder_has(folder, id))
        return error_set(err, ENOKEY, "this host lacks the key that it was sealed with");
    TRY(file_read(folder, id, KEYRING_KEY_SIZE, &key, err));
    if (key.size != KEYRING_KEY_SIZE)
        return error_set(err, ENOKEY, "the key %s is damaged", id);
    derive(key.data, purpose, derived);
    return 0;
}

json_t *keyring_seal(json_t *document, const char *purpose, struct error *err)
{
    AUTO_FREE char *plain = json_dumps(document, JSON_COMPACT);
    size_t size = strlen(plain ?: "") + OVERHEAD;
    size_t text_size = sodium_base64_ENCODED_LEN(size, BASE64);
    AUTO_FREE uint8_t *box = malloc(size);
    AUTO_FREE char *text = malloc(text_size);
    uint8_t key[KEYRING_KEY_SIZE];
    struct keyring_id id;

    if (keyring_find_current(&id, err) < 0 || keyring_derive(id.text, purpose, key, err) < 0)
        return NULL;
    error_record(err, ENOMEM, "out of memory");
    if (!plain || !box || !text || io_random(box, NONCE_SIZE) < 0)
        return NULL;
    crypto_secretbox_easy(box + NONCE_SIZE, (const uint8_t *)plain, size - OVERHEAD, box, key);
    return json_sprintf(VERSION "%s.%s", id.text,
                        sodium_bin2base64(text, text_size, box, size, BASE64));
}

static int decrypt(struct blob *plain, const char *sealed, const char *purpose, struct error *err)
{
    const char *rest = text_after(sealed, VERSION);
    size_t length = strlen(sealed), size;
    AUTO_FREE uint8_t *box = malloc(length + 1);
    uint8_t key[KEYRING_KEY_SIZE];
    struct keyring_id id;

    if (!rest || strcspn(rest, ".") != ID_LENGTH || !rest[ID_LENGTH])
        return error_set(err, EBADMSG, "it is damaged, or from a later Dayfly");
    text_copy(id.text, sizeof id.text, rest);
    rest += ID_LENGTH + 1;
    TRY(keyring_derive(id.text, purpose, key, err));
    if (!box || !(plain->data = malloc(length)))
        return error_set(err, ENOMEM, "out of memory");
    if (sodium_base642bin(box, length, rest, strlen(rest), "\r\n", &size, NULL, BASE64) < 0 ||
        size < OVERHEAD ||
        crypto_secretbox_open_easy(plain->data, box + NONCE_SIZE, size - NONCE_SIZE, box, key) < 0)
        return error_set(err, EBADMSG, "it is damaged, or belongs to another owner");
    plain->size = size - OVERHEAD;
    return 0;
}

json_t *keyring_open(const char *sealed, const char *purpose, struct error *err)
{
    AUTO(blob_free) struct blob plain = {0};

    return decrypt(&plain, sealed, purpose, err) < 0 ? NULL
                                                     : json_parse(plain.data, plain.size, err);
}

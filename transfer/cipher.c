#include "transfer/cipher.h"

#include <sodium.h>
#include <string.h>

#include "base/text.h"

#define TAG_SIZE crypto_aead_xchacha20poly1305_ietf_ABYTES
#define NONCE_SIZE crypto_aead_xchacha20poly1305_ietf_NPUBBYTES
_Static_assert(TAG_SIZE + NONCE_SIZE == CIPHER_OVERHEAD, "as the format has it");

static void derive(uint8_t *derived, const uint8_t key[CIPHER_KEY_SIZE], const char *purpose)
{
    crypto_auth_hmacsha256(derived, (const uint8_t *)purpose, strlen(purpose), key);
}

int cipher_init(struct cipher *cipher, const char *digits, struct error *err)
{
    uint8_t key[CIPHER_KEY_SIZE];
    struct sha256 id;
    size_t size = 0;

    if (sodium_init() < 0)
        return error_set(err, EIO, "cannot start libsodium");
    if (sodium_hex2bin(key, sizeof key, digits, strlen(digits), NULL, &size, NULL) < 0 ||
        size != sizeof key)
        return error_set(err, EINVAL, "the key does not have %zu bytes", sizeof key);
    /* These labels are part of the stored format. */
    derive(cipher->naming_key, key, "dayfly bundle names");
    derive(cipher->content_key, key, "dayfly bundle contents");
    derive(id.bytes, key, "dayfly bundle key id");
    text_copy(cipher->id, sizeof cipher->id, sha256_text(id).text);
    cipher->is_on = true;
    return 0;
}

struct sha256 cipher_name(const struct cipher *cipher, struct sha256 digest)
{
    struct sha256 name;

    crypto_auth_hmacsha256(name.bytes, digest.bytes, sizeof digest.bytes, cipher->naming_key);
    return name;
}

/* The nonce is long enough to be drawn at random, by any number of hosts. */
int cipher_encrypt(const struct cipher *cipher, struct buffer *object, struct sha256 context,
                   struct error *err)
{
    if (object->capacity - object->size < CIPHER_OVERHEAD)
        return error_set(err, ENOBUFS, "an object has no room for its encryption");

    uint8_t *nonce = object->data + object->size + TAG_SIZE;
    randombytes_buf(nonce, NONCE_SIZE);
    crypto_aead_xchacha20poly1305_ietf_encrypt(object->data, NULL, object->data, object->size,
                                               context.bytes, sizeof context.bytes, NULL, nonce,
                                               cipher->content_key);
    object->size += CIPHER_OVERHEAD;
    return 0;
}

int cipher_decrypt(const struct cipher *cipher, struct buffer *object, struct sha256 context,
                   struct error *err)
{
    if (object->size < CIPHER_OVERHEAD ||
        crypto_aead_xchacha20poly1305_ietf_decrypt(
            object->data, NULL, NULL, object->data, object->size - NONCE_SIZE, context.bytes,
            sizeof context.bytes, object->data + object->size - NONCE_SIZE,
            cipher->content_key) < 0)
        return error_set(err, EBADMSG, "it is not what was encrypted");
    object->size -= CIPHER_OVERHEAD;
    return 0;
}

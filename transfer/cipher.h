/* The encryption of objects, with XChaCha20-Poly1305, and their names. See docs/formats.md. */
#pragma once

#include "transfer/codec.h"

#define CIPHER_KEY_SIZE 32
#define CIPHER_ID_DIGITS 16
#define CIPHER_OVERHEAD 40 /* the tag and the nonce */

/* A zeroed cipher means no encryption. */
struct cipher {
    bool is_on;
    uint8_t naming_key[CIPHER_KEY_SIZE], content_key[CIPHER_KEY_SIZE];
    char id[CIPHER_ID_DIGITS + 1]; /* tells keys apart, and is no secret */
};

/* Derives the keys from `digits`, the hexadecimal key of a key file. */
int cipher_init(struct cipher *cipher, const char *digits, struct error *err);

/* The name of the encrypted object whose content has that digest. */
struct sha256 cipher_name(const struct cipher *cipher, struct sha256 digest);

/* Encrypts in place, which adds CIPHER_OVERHEAD bytes. The result decrypts only with the same
 * `context`, so one object cannot stand in for another. */
int cipher_encrypt(const struct cipher *cipher, struct buffer *object, struct sha256 context,
                   struct error *err);
/* Decrypts in place. EBADMSG if this key did not encrypt exactly that, with that `context`. */
int cipher_decrypt(const struct cipher *cipher, struct buffer *object, struct sha256 context,
                   struct error *err);

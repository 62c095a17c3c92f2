#include "service/wire/token.h"

#include <sodium.h>
#include <string.h>

#include "base/text.h"

struct token token_make(const struct key *key, enum token_scope scope, const char *subject)
{
    uint8_t code[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256_state state;
    struct token token;
    char purpose[16];

    text_format(purpose, sizeof purpose, "token %d ", scope);
    crypto_auth_hmacsha256_init(&state, (const uint8_t *)key->hash, strlen(key->hash));
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)purpose, strlen(purpose));
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)subject, strlen(subject));
    crypto_auth_hmacsha256_final(&state, code);
    memcpy(token.text, key->id, KEY_ID_LENGTH);
    sodium_bin2hex(token.text + KEY_ID_LENGTH, sizeof token.text - KEY_ID_LENGTH, code,
                   (sizeof token.text - KEY_ID_LENGTH) / 2);
    return token;
}

bool token_fits(const char *text, const struct key *key, unsigned scopes, const char *subject)
{
    for (unsigned scope = TOKEN_ACCESS; scope <= TOKEN_UPLOAD; scope <<= 1) {
        if (scopes & scope && strlen(text) == sizeof(struct token) - 1 &&
            sodium_memcmp(text, token_make(key, scope, subject).text, strlen(text)) == 0)
            return true;
    }
    return false;
}

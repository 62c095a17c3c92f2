#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "vmm/mmds/mmds.h"

/* A token is this struct, encoded in hexadecimal. */
struct token {
    int64_t expiry; /* relative to the key's creation, so as not to reveal the host's clock */
    uint8_t proof[16];
};
_Static_assert(MMDS_TOKEN_SIZE == 2 * sizeof(struct token) + 1, "two digits a byte");
_Static_assert(sizeof((struct mmds *)0)->key == crypto_auth_hmacsha256_KEYBYTES, "a whole key");

static struct token sign(const struct mmds *mmds, int64_t expiry)
{
    uint8_t code[crypto_auth_hmacsha256_BYTES];
    struct token token = {expiry};

    crypto_auth_hmacsha256(code, (const uint8_t *)&expiry, sizeof expiry, mmds->key);
    memcpy(token.proof, code, sizeof token.proof);
    return token;
}

bool mmds_make_token(struct mmds *mmds, int64_t expiry, char text[MMDS_TOKEN_SIZE])
{
    if (!mmds->has_key) {
        if (io_random(mmds->key, sizeof mmds->key) < 0)
            return false;
        mmds->has_key = true;
        mmds->key_made = clock_now();
    }

    struct token token = sign(mmds, expiry - mmds->key_made);
    sodium_bin2hex(text, MMDS_TOKEN_SIZE, (const uint8_t *)&token, sizeof token);
    return true;
}

bool mmds_token_is_valid(const struct mmds *mmds, const char *text, int64_t now)
{
    struct token shown;

    if (!mmds->has_key || strlen(text) != MMDS_TOKEN_SIZE - 1 ||
        sodium_hex2bin((uint8_t *)&shown, sizeof shown, text, strlen(text), NULL, NULL, NULL) < 0)
        return false;

    struct token right = sign(mmds, shown.expiry);
    return sodium_memcmp(&shown, &right, sizeof shown) == 0 && now - mmds->key_made < shown.expiry;
}

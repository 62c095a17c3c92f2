/* Finds the sandbox that a signed URL for a file is about. E2B's SDKs make such a URL themselves,
 * and it does not name the sandbox, so each sandbox's token has to be tried. */
#include <sodium.h>
#include <string.h>

#include "base/text.h"
#include "service/broker/placement.h"

static void add_text(crypto_hash_sha256_state *state, const char *text)
{
    crypto_hash_sha256_update(state, (const uint8_t *)text, strlen(text));
}

/* `start` has hashed the text before the token, so a long path costs no more for many sandboxes. */
static bool is_signed_with(const char *token, crypto_hash_sha256_state start,
                           const struct signature_request *signature)
{
    uint8_t hash[crypto_hash_sha256_BYTES];
    char digest[64];

    add_text(&start, token);
    add_text(&start, signature->after);
    crypto_hash_sha256_final(&start, hash);
    sodium_bin2base64(digest, sizeof digest, hash, sizeof hash,
                      sodium_base64_VARIANT_ORIGINAL_NO_PADDING);
    return strlen(signature->digest) == strlen(digest) &&
           sodium_memcmp(digest, signature->digest, strlen(digest)) == 0;
}

/* Reads each owner's key only once. `hashes` has those so far, with a null for a revoked key. */
static bool find_key(json_t *hashes, const char *id, struct key *key)
{
    if (!json_object_get(hashes, id))
        json_object_set_new(hashes, id,
                            keys_find(id, key, last_error()) == 0 ? json_string(key->hash)
                                                                  : json_null());

    const char *hash = json_get_string(hashes, id);
    return hash && text_copy(key->id, sizeof key->id, id) &&
           text_copy(key->hash, sizeof key->hash, hash);
}

static json_t *find_here(const struct signature_request *signature)
{
    AUTO_JSON *owners = usage_list_owners();
    AUTO_JSON *hashes = json_object();
    crypto_hash_sha256_state start;
    struct key key;
    const char *id;
    json_t *owner;

    crypto_hash_sha256_init(&start);
    add_text(&start, signature->before);
    json_object_foreach (owners, id, owner) {
        if (!find_key(hashes, json_string_value(owner), &key))
            continue;

        struct token token = token_make(&key, TOKEN_ACCESS, id);
        if (is_signed_with(token.text, start, signature))
            return json_pack("{ss ss}", "id", id, "token", token.text);
    }
    return NULL;
}

static int keep_found(void *found, const struct node *node, json_t *result)
{
    (void)node;
    if (json_get_string(result, "token"))
        *(json_t **)found = json_incref(result);
    return 0;
}

/* Anyone may ask, so all these calls together get only as many workers as one key does. */
int call_find_signer(struct call *call)
{
    if (usage_begin_call(&(struct key){"unsigned"}, last_error()) < 0)
        return error_set(last_error(), FAULT_HOST_FULL, "too many signatures are being checked");
    call->result = find_here(&call->request.signature);
    if (call->result || call->from_node)
        return 0;
    TRY(settings.placement->ask_nodes(call, OP_LOCATE_SIGNER, json_incref(call->body), keep_found,
                                      &call->result));
    return call->result ? 0
                        : error_set(last_error(), FAULT_UNAUTHORIZED,
                                    "the signature is not valid, or its sandbox has ended");
}

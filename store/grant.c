#include "store/grant.h"

#include <errno.h>
#include <sodium.h>

#include "base/io.h"
#include "base/text.h"
#include "net/secret.h"
#include "store/keyring.h"
#include "store/secrets.h"

#define AUTHORITY_ID_SIZE 16

struct purpose {
    char text[KIB];
};

static struct purpose purpose_of(const char *noun, const char *name)
{
    struct purpose purpose;

    text_format(purpose.text, sizeof purpose.text, "%s %s", noun, name);
    return purpose;
}

static struct purpose purpose_of_grant(const struct sandbox_spec *spec)
{
    return purpose_of("grant", secrets_owner_name(grant_owner(spec)));
}

static json_t *open_grant(json_t *policy, const struct sandbox_spec *spec, struct error *err)
{
    return keyring_open(json_get_string(policy, "secrets") ?: "", purpose_of_grant(spec).text, err);
}

/* The grant names the key that its authority's comes from, and does not hold that one. */
static json_t *make_grant(struct error *err)
{
    uint8_t random[AUTHORITY_ID_SIZE];
    char authority[2 * sizeof random + 1];
    struct keyring_id key;

    if (keyring_find_current(&key, err) < 0)
        return NULL;
    if (io_random(random, sizeof random) < 0) {
        error_record_errno(err, "cannot name the authority");
        return NULL;
    }
    return json_pack("{ss ss s{}}", "authority",
                     sodium_bin2hex(authority, sizeof authority, random, sizeof random), "key",
                     key.text, "names");
}

static int amend_names(json_t *names, const char *owner, json_t *change, struct error *err)
{
    const char *name;
    json_t *entry;
    size_t index;

    json_array_foreach (json_object_get(change, "remove"), index, entry) {
        if (json_object_del(names, json_string_value(entry)) < 0)
            return error_set(err, EINVAL, "the sandbox has no secret \"%s\" to remove",
                             json_string_value(entry));
    }
    json_object_foreach (json_object_get(change, "add"), name, entry) {
        AUTO_JSON *secret =
            json_is_null(entry) ? secrets_read(owner, name, err) : json_incref(entry);

        TRY(secret ? json_object_set(names, name, entry) : -1);
    }
    if (json_object_size(names) > SECRETS_MAX)
        return error_set(err, EINVAL, "a sandbox has at most %d secrets", SECRETS_MAX);
    return 0;
}

int grant_amend(json_t *policy, const struct sandbox_spec *spec, json_t *change, struct error *err)
{
    if (!change)
        return 0;

    AUTO_JSON *grant = open_grant(policy, spec, err);
    bool grants_nothing = !grant && (err->code == EBADMSG || err->code == ENOKEY);
    if (!grant && !(grants_nothing && (grant = make_grant(err))))
        return -1;
    TRY(amend_names(json_object_get(grant, "names"), grant_owner(spec), change, err));
    if (json_object_size(json_object_get(change, "add")) > 0)
        json_object_set(grant, "roots", json_object_get(change, "roots") ?: json_null());
    return json_object_set_new(policy, "secrets",
                               keyring_seal(grant, purpose_of_grant(spec).text, err));
}

json_t *grant_resolve(json_t *policy, const struct sandbox_spec *spec, struct error *err)
{
    AUTO_JSON *grant = open_grant(policy, spec, err);
    AUTO_JSON *secrets = json_array();
    uint8_t seed[KEYRING_KEY_SIZE];
    char digits[2 * sizeof seed + 1];
    const char *name;
    json_t *entry;

    if (!grant ||
        keyring_derive(json_get_string(grant, "key") ?: "",
                       purpose_of("authority", json_get_string(grant, "authority") ?: "").text,
                       seed, err) < 0)
        return NULL;
    json_object_foreach (json_object_get(grant, "names"), name, entry) {
        json_t *secret =
            json_is_null(entry) ? secrets_read(grant_owner(spec), name, err) : json_incref(entry);

        if (secret)
            json_array_append_new(secrets, secret);
        else if (err->code != ENOENT)
            json_object_set_new(grant, "fault", json_string(err->message));
    }
    json_object_set(grant, "secrets", secrets);
    json_object_set_new(grant, "seed",
                        json_string(sodium_bin2hex(digits, sizeof digits, seed, sizeof seed)));
    return json_incref(grant);
}

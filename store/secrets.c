#include "store/secrets.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/text.h"
#include "net/secret.h"
#include "store/home.h"
#include "store/keyring.h"

#define FILE_SIZE_MAX (64 * KIB)

struct purpose {
    char text[2 * HOME_NAME_MAX + 16];
};

static struct purpose purpose_of(const char *owner, const char *name)
{
    struct purpose purpose;

    text_format(purpose.text, sizeof purpose.text, "secret %s/%s", secrets_owner_name(owner), name);
    return purpose;
}

json_t *secrets_seal(const char *owner, json_t *secret, struct error *err)
{
    return keyring_seal(secret, purpose_of(owner, json_get_string(secret, "name")).text, err);
}

json_t *secrets_unseal(const char *owner, const char *name, const char *sealed, struct error *err)
{
    json_t *secret = keyring_open(sealed, purpose_of(owner, name).text, err);

    if (!secret)
        error_record_context(err, "secret \"%s\"", name);
    return secret;
}

static int open_folder(const char *owner, struct error *err)
{
    AUTO_CLOSE int home = home_open(HOME_SECRETS, err);

    TRY(home);
    if (!text_is_name(secrets_owner_name(owner), HOME_NAME_MAX, "-_"))
        return error_set(err, EINVAL, "the owner of a secret is the id of an API key");
    return folder_make(home, secrets_owner_name(owner), 0700, err);
}

/* A draft's name has a dot, which a secret's never has. */
json_t *secrets_list(const char *owner, struct error *err)
{
    AUTO(home_listing_free) struct home_listing listing = {0};
    AUTO_CLOSE int folder = open_folder(owner, err);

    if (folder < 0 || home_list(&listing, folder, "secrets", err) < 0)
        return NULL;

    json_t *names = json_array();
    for (int i = 0; i < listing.count; i++) {
        if (secret_check_name(listing.entries[i]->d_name, err) == 0)
            json_array_append_new(names, json_string(listing.entries[i]->d_name));
    }
    return names;
}

int secrets_check_room(const char *owner, const char *name, struct error *err)
{
    AUTO_JSON *names = secrets_list(owner, err);
    AUTO_CLOSE int folder = names ? open_folder(owner, err) : -1;

    TRY(folder);
    if (json_array_size(names) >= STORED_SECRETS_MAX && !folder_has(folder, name))
        return error_set(err, EDQUOT, "at most %d secrets can be stored", STORED_SECRETS_MAX);
    return 0;
}

int secrets_store(const char *owner, json_t *secret, struct error *err)
{
    const char *name = json_get_string(secret, "name");
    AUTO_CLOSE int folder = open_folder(owner, err);
    AUTO_CLOSE int home = home_find(HOME_SECRETS);

    TRY(folder);
    if (TEMP_FAILURE_RETRY(flock(folder, LOCK_EX)) < 0 || fsync(home) < 0)
        return error_errno(err, "cannot store the secret");
    TRY(secrets_check_room(owner, name, err));

    AUTO_JSON *sealed = secrets_seal(owner, secret, err);
    return sealed ? file_store(folder, name, json_string_value(sealed), json_string_length(sealed),
                               err)
                  : -1;
}

/* Opens the folder of an owner who has that secret. */
static int find(const char *owner, const char *name, struct error *err)
{
    TRY(secret_check_name(name, err));

    AUTO_CLOSE int folder = open_folder(owner, err);
    TRY(folder);
    if (folder_has(folder, name))
        return fd_take(&folder);
    error_record(err, ENOENT, "there is no secret \"%s\"", name);
    return error_hint(err, "\"dayfly secret ls\" lists them, and \"dayfly secret set\" stores one");
}

json_t *secrets_read(const char *owner, const char *name, struct error *err)
{
    AUTO(blob_free) struct blob sealed = {0};
    AUTO_CLOSE int folder = find(owner, name, err);

    if (folder < 0 || file_read(folder, name, FILE_SIZE_MAX, &sealed, err) < 0)
        return NULL;
    return secrets_unseal(owner, name, (const char *)sealed.data, err);
}

int secrets_remove(const char *owner, const char *name, struct error *err)
{
    AUTO_CLOSE int folder = find(owner, name, err);

    TRY(folder);
    if (unlinkat(folder, name, 0) < 0 || fsync(folder) < 0)
        return error_errno(err, "cannot remove secret \"%s\"", name);
    return 0;
}

/* Stored secrets. Each is a sealed file in its owner's folder. An owner is the id of an API key, or
 * NULL for this host. */
#pragma once

#include "base/json.h"

#define STORED_SECRETS_MAX 256 /* of one owner */

/* Returns the owner's name in the store. */
static inline const char *secrets_owner_name(const char *owner)
{
    return owner ?: "host";
}

/* Fails with EDQUOT if the owner could not store a secret of that name. */
int secrets_check_room(const char *owner, const char *name, struct error *err);

/* Stores what secret_normalize has returned, durably. */
int secrets_store(const char *owner, json_t *secret, struct error *err);

/* These two fail with ENOENT if there is no such secret. The first returns NULL on failure. */
json_t *secrets_read(const char *owner, const char *name, struct error *err);
int secrets_remove(const char *owner, const char *name, struct error *err);

/* Returns the sorted names of the owner's secrets, or NULL. */
json_t *secrets_list(const char *owner, struct error *err);

/* These convert a secret to and from the text of its file, which is a JSON string. */
json_t *secrets_seal(const char *owner, json_t *secret, struct error *err);
json_t *secrets_unseal(const char *owner, const char *name, const char *sealed, struct error *err);

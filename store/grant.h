/* A grant says which secrets a sandbox has. It is the key "secrets" of the sandbox's policy, so
 * every copy inherits it. It is sealed for the sandbox's owner: nobody can read or forge one, and
 * in another key's sandbox or on another host it grants nothing. See docs/formats.md. */
#pragma once

#include "store/spec.h"

/* Returns the API key whose secrets the sandbox can use, or NULL for this host's. */
static inline const char *grant_owner(const struct sandbox_spec *spec)
{
    return json_get_string(spec->labels, OWNER_LABEL);
}

/* Applies a change, which may be NULL, to the policy's grant. The change has "remove", a list of
 * names; "add", an object in which each name has its secret, or null for the stored one; and
 * perhaps "roots", the path of the authorities that this host trusts. */
int grant_amend(json_t *policy, const struct sandbox_spec *spec, json_t *change, struct error *err);

/* Opens the policy's grant, and reads its stored secrets. The result has "authority", an id;
 * "seed", the authority's key in hexadecimal; "roots"; "names", an object of all that are granted;
 * and "secrets", a list of those that exist. If one is damaged, "fault" says why. Returns NULL on
 * failure. */
json_t *grant_resolve(json_t *policy, const struct sandbox_spec *spec, struct error *err);

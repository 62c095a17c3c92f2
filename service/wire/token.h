/* A token stands in for an API key, but only in some operations and for one subject. It is computed
 * from the key, so nothing is stored, and it ends when the key is revoked. docs/formats.md says
 * how. */
#pragma once

#include "store/keys.h"

enum token_scope {
    TOKEN_ACCESS = 1 << 0,  /* a sandbox's commands, files and cells; the subject is its id */
    TOKEN_TRAFFIC = 1 << 1, /* a sandbox's private ports and contexts; the subject is its id */
    TOKEN_UPLOAD = 1 << 2,  /* the upload of one part of a build's context, which it names */
};

struct token {
    char text[KEY_ID_LENGTH + 32 + 1];
};

/* Uses only the key's id and hash. */
struct token token_make(const struct key *key, enum token_scope scope, const char *subject);

/* True if `text` is the key's token for the subject in one of the scopes, which are bits. */
bool token_fits(const char *text, const struct key *key, unsigned scopes, const char *subject);

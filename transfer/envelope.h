/* The text of a bundle's manifest. Without a key that is the bundle's own description. With one it
 * is an envelope: the description encrypted, and in the clear only what a prune must know. */
#pragma once

#include "transfer/session.h"

#define ENVELOPE_VERSION 2

/* Describes the session's bundle. The caller frees the text, which is NULL on failure. */
char *envelope_write(const struct session *session, struct error *err);

/* Reads the session's bundle. EKEYREJECTED if the session's key, or its lack of one, does not fit,
 * and otherwise as bundle_parse. */
int envelope_read(struct session *session, const void *text, size_t size, struct error *err);

/* What can be known without a key of the objects that a manifest uses. */
struct outline {
    struct bundle plain; /* its files that are not encrypted */
    bool has_private_files;
    /* The names of its encrypted indexes, but for private ones. */
    struct sha256 indexes[BUNDLE_FILES_MAX];
    size_t index_count;
};

/* Fails as bundle_parse does. */
int envelope_outline(struct outline *outline, const void *text, size_t size, struct error *err);

/* The text of a bundle's manifest. Without a key that is the bundle's own description. With one it
 * is an envelope: the description encrypted, and in the clear only what a prune must know. */
#pragma once

#include "transfer/session.h"

#define ENVELOPE_VERSION 2

/* Describes the session's bundle. The caller frees the text, which is NULL on failure. */
char *envelope_write(const struct session *session, struct error *err);

/* Reads a manifest into the session's bundle. Fails with EKEYREJECTED if the session's key, or its
 * lack of one, does not fit the manifest. Other failures are those of bundle_parse. */
int envelope_read(struct session *session, const void *text, size_t size, struct error *err);

/* The objects that a manifest uses, as far as they can be known without the key. */
struct outline {
    struct bundle plain; /* its files that are not encrypted */
    bool has_private_files;
    /* The names of its encrypted indexes, except the private ones. */
    struct sha256 indexes[BUNDLE_FILES_MAX];
    size_t index_count;
};

/* Reads the outline of a manifest. Fails with EBADMSG if the manifest is not valid. */
int envelope_outline(struct outline *outline, const void *text, size_t size, struct error *err);

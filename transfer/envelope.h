/* The text of a parcel's manifest. Without a key that is the parcel's own description. With one it
 * is an envelope: the description encrypted, and in the clear only what a prune must know. */
#pragma once

#include "transfer/session.h"

#define ENVELOPE_VERSION 2

/* Describes the job's parcel. The caller frees the text, which is NULL on failure. */
char *envelope_write(const struct job *job, struct error *err);

/* Reads the job's parcel. EKEYREJECTED if the job's key, or its lack of one, does not fit, and
 * otherwise as parcel_parse. */
int envelope_read(struct job *job, const void *text, size_t size, struct error *err);

/* What can be known without a key of the objects that a manifest uses. */
struct outline {
    struct parcel plain; /* its files that are not encrypted */
    bool has_private_files;
    /* The names of its encrypted indexes, but for private ones. */
    struct sha256 indexes[PARCEL_FILES_MAX];
    size_t index_count;
};

/* Fails as parcel_parse does. */
int envelope_outline(struct outline *outline, const void *text, size_t size, struct error *err);

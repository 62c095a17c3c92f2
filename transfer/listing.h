/* One page of S3's answer to ListObjectsV2. The store is not trusted. */
#pragma once

#include "transfer/store.h"

#define LISTING_SIZE_MAX (8 * MIB)
#define LISTING_TEXT_MAX (2 * KIB) /* of a key, or of the token for the next page */

/* Calls `visit` for each object and each folder. Afterwards `next` holds the token that asks for
 * the next page, or is empty if this was the last. A page that is malformed or incomplete fails
 * with EBADMSG, possibly after some visits. */
int listing_parse(const void *text, size_t size, object_fn *visit, void *context,
                  char next[LISTING_TEXT_MAX + 1], struct error *err);

/* The metadata service: JSON that the host sets, and that the guest reads over HTTP. */
#pragma once

#include "base/json.h"

#define MMDS_TOKEN_SECONDS_MAX 21600
#define MMDS_TOKEN_SIZE 49 /* including the NUL */

enum mmds_counter {
    MMDS_FRAMES_RECEIVED,
    MMDS_FRAMES_MALFORMED,
    MMDS_FRAMES_UNUSUAL,
    MMDS_FRAMES_SENT,
    MMDS_BYTES_SENT,
    MMDS_OPENED,
    MMDS_CLOSED,
    MMDS_TOKENS_MISSING,
    MMDS_TOKENS_INVALID,
    MMDS_COUNTERS
};

/* Snapshots include none of this, so a clone has neither its parent's secrets nor valid tokens. */
struct mmds {
    json_t *data;    /* NULL until it is first set */
    size_t size_max; /* the limit on the size of `data`, as compact JSON */
    size_t format;   /* jansson's flags for encoding `data` */
    bool needs_token, always_plain;
    bool has_key;
    uint8_t key[32];
    int64_t key_made;
    uint64_t counts[MMDS_COUNTERS];
};

/* Replaces the data. It fails with EFBIG if that would exceed `size_max`. See store.c. */
int mmds_put(struct mmds *mmds, json_t *data, struct error *err);
/* Applies a JSON merge patch (RFC 7396). It fails with EFBIG if the result exceeds `size_max`. */
int mmds_patch(struct mmds *mmds, json_t *patch, struct error *err);
/* Follows a JSON pointer (RFC 6901), skipping empty parts. Returns NULL if nothing is there. */
json_t *mmds_find(const struct mmds *mmds, const char *pointer);
void mmds_close(struct mmds *mmds);

/* A token carries its own signed expiry, so the service stores no list of tokens. See token.c. */
bool mmds_make_token(struct mmds *mmds, int64_t expiry, char text[MMDS_TOKEN_SIZE]);
bool mmds_token_is_valid(const struct mmds *mmds, const char *text, int64_t now);

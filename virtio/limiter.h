/* Token buckets that limit the rate of bytes and operations. Times are on the monotonic clock.
 *
 * Work may start whenever each bucket has a token, and is charged in full afterwards. So a request
 * of any size gets through, its size need not be known in advance, and the mean rate is exact. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

enum bucket_kind {
    BUCKET_BYTES,
    BUCKET_OPERATIONS,
    BUCKET_KINDS
};

/* A bucket sets no limit if `size` or `refill_ms` is 0. */
struct bucket_options {
    uint64_t size;
    uint64_t refill_ms; /* the time to go from empty to full */
    uint64_t burst;     /* extra tokens, which are spent first and never refilled */
};

struct limiter_options {
    struct bucket_options buckets[BUCKET_KINDS];
};

struct bucket {
    struct bucket_options options; /* `burst` holds the extra tokens that remain */
    int64_t full_at;
};

/* A zeroed limiter sets no limit. */
struct limiter {
    struct bucket buckets[BUCKET_KINDS];
};

/* Stored in snapshots. */
struct saved_limiter {
    struct {
        uint64_t burst, ns_until_full;
    } buckets[BUCKET_KINDS];
};

static inline bool bucket_limits(const struct bucket_options *options)
{
    return options->size > 0 && options->refill_ms > 0;
}

/* Returns a limiter whose buckets are all full. */
struct limiter limiter_make(const struct limiter_options *options);

/* Returns the time when work may next start. It can be in the past, and is 0 without a limit. */
int64_t limiter_ready_at(const struct limiter *limiter);

/* Charges one operation of `bytes` bytes. */
void limiter_charge(struct limiter *limiter, uint64_t bytes, int64_t now);

static inline bool limiter_limits(const struct limiter *limiter)
{
    return bucket_limits(&limiter->buckets[BUCKET_BYTES].options) ||
           bucket_limits(&limiter->buckets[BUCKET_OPERATIONS].options);
}

struct saved_limiter limiter_save(const struct limiter *limiter, int64_t now);
void limiter_restore(struct limiter *limiter, const struct saved_limiter *saved, int64_t now);

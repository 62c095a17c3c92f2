#include "virtio/limiter.h"

#include "base/clock.h"

/* Durations are clamped to this, about 36 years, so that adding a few of them cannot overflow. */
#define SPAN_MAX (INT64_C(1) << 60)

struct limiter limiter_make(const struct limiter_options *options)
{
    return (struct limiter){{{options->buckets[0]}, {options->buckets[1]}}};
}

/* Returns the nanoseconds that the bucket takes to gain `tokens`, rounded up. */
static int64_t time_to_gain(const struct bucket_options *options, uint64_t tokens)
{
    unsigned __int128 refill =
        (unsigned __int128)MIN(options->refill_ms, SPAN_MAX / NS_PER_MS) * NS_PER_MS;

    return (int64_t)MIN(howmany(refill * tokens, (unsigned __int128)options->size), SPAN_MAX);
}

int64_t limiter_ready_at(const struct limiter *limiter)
{
    int64_t ready = 0;

    for (const struct bucket *one = limiter->buckets; one < limiter->buckets + BUCKET_KINDS;
         one++) {
        if (bucket_limits(&one->options) && one->options.burst == 0)
            ready = MAX(ready, one->full_at - time_to_gain(&one->options, one->options.size - 1));
    }
    return ready;
}

static void take(struct bucket *bucket, uint64_t tokens, int64_t now)
{
    uint64_t spare = MIN(tokens, bucket->options.burst);

    if (!bucket_limits(&bucket->options))
        return;
    bucket->options.burst -= spare;
    bucket->full_at =
        MIN(MAX(bucket->full_at, now) + time_to_gain(&bucket->options, tokens - spare),
            now + 2 * SPAN_MAX);
}

void limiter_charge(struct limiter *limiter, uint64_t bytes, int64_t now)
{
    take(&limiter->buckets[BUCKET_BYTES], bytes, now);
    take(&limiter->buckets[BUCKET_OPERATIONS], 1, now);
}

struct saved_limiter limiter_save(const struct limiter *limiter, int64_t now)
{
    struct saved_limiter saved;

    for (unsigned i = 0; i < BUCKET_KINDS; i++) {
        saved.buckets[i].burst = limiter->buckets[i].options.burst;
        saved.buckets[i].ns_until_full = (uint64_t)MAX(limiter->buckets[i].full_at - now, 0);
    }
    return saved;
}

void limiter_restore(struct limiter *limiter, const struct saved_limiter *saved, int64_t now)
{
    for (unsigned i = 0; i < BUCKET_KINDS; i++) {
        struct bucket *bucket = &limiter->buckets[i];

        bucket->options.burst = MIN(bucket->options.burst, saved->buckets[i].burst);
        bucket->full_at = now + (int64_t)MIN(saved->buckets[i].ns_until_full, 2 * SPAN_MAX);
    }
}

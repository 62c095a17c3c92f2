/* virtio-balloon: takes memory from the guest on request, and what the guest reports as free. */
#pragma once

#include "virtio/device.h"

/* In one request. Linux sends at most 256, and those past the limit stay in memory. */
#define BALLOON_PAGES_MAX 1024
#define BALLOON_STATISTICS_MAX 16

enum {
    BALLOON_INFLATIONS = COUNTERS_OF_KIND,
    BALLOON_DEFLATIONS,
    BALLOON_UPDATES,
    BALLOON_REPORTS,
    BALLOON_REPORTED_BYTES,
};

struct balloon_goals {
    uint32_t pages;
    uint32_t polling_seconds; /* if it starts as 0 there are no statistics, and it must stay so */
};

struct balloon_options {
    struct balloon_goals goals;
    bool deflate_on_oom, reporting;
};

/* All of it is the guest's word. Stored in snapshots. */
struct balloon_news {
    uint32_t pages;
    uint32_t known;                              /* a bit for each statistic */
    uint64_t statistics[BALLOON_STATISTICS_MAX]; /* by virtio's tags */
};

int balloon_create(const struct device_host *host, const struct balloon_options *options,
                   struct device **created, struct error *err);

void balloon_set_goals(struct device *device, struct balloon_goals goals);
const struct balloon_news *balloon_news(struct device *device);

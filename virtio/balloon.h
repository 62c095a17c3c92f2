/* virtio-balloon takes memory from the guest on request, and frees pages that the guest reports. */
#pragma once

#include "virtio/device.h"

/* The most pages that one request can free. Linux sends at most 256. Pages past the limit stay in
 * memory. */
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
    /* If this starts as 0, the device has no statistics, and it must stay 0. */
    uint32_t polling_seconds;
};

struct balloon_options {
    struct balloon_goals goals;
    bool deflate_on_oom, reporting;
};

/* What the guest has reported, none of which is verified. It is stored in snapshots. */
struct balloon_report {
    uint32_t pages;
    uint32_t known; /* one bit for each statistic that the guest has sent */
    uint64_t statistics[BALLOON_STATISTICS_MAX]; /* indexed by virtio's tags */
};

int balloon_create(const struct device_host *host, const struct balloon_options *options,
                   struct device **created, struct error *err);

void balloon_set_goals(struct device *device, struct balloon_goals goals);
const struct balloon_report *balloon_report(struct device *device);

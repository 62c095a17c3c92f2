#include "jailer/shortage.h"

#include "base/clock.h"

/* Paging is measured over at least this period, because the kernel updates its counters in
 * batches. */
#define PAGING_PERIOD_NS NS_PER_SECOND
#define THRASHING_AFTER_NS (5 * NS_PER_SECOND)
#define STALL_PERCENT 30
/* The major faults per second that count as heavy paging. Without PSI the threshold is higher,
 * because the rate alone must then show that guests spend most of their time waiting. */
#define FAULT_RATE_WITH_PSI 5
#define FAULT_RATE_WITHOUT_PSI 300

static uint64_t excess(uint64_t value, uint64_t base)
{
    return value > base ? value - base : 0;
}

uint64_t shortage_default_cap(uint64_t host_bytes)
{
    uint64_t kept = MIN(MAX(host_bytes / 16, 256 * MIB), 8 * GIB);

    return ALIGN_DOWN(MAX(excess(host_bytes, kept), host_bytes / 2), MIB);
}

uint64_t shortage_margin(uint64_t cap_bytes)
{
    return ALIGN_DOWN(MIN(cap_bytes / 8, 128 * MIB + cap_bytes / 32), 2 * MIB);
}

static uint64_t headroom_at_cap(const struct memory_reading *reading)
{
    return excess(reading->cap_bytes - shortage_margin(reading->cap_bytes),
                  reading->sandboxes.used_bytes);
}

/* The memory kept free here is less than the service's default reserve, so the service refuses new
 * sandboxes before a shortage begins. */
static uint64_t headroom_on_host(const struct memory_reading *reading)
{
    return excess(reading->host.available_bytes, MIN(reading->host_bytes / 12, 192 * MIB));
}

uint64_t shortage_headroom(const struct memory_reading *reading)
{
    return MIN(headroom_at_cap(reading), headroom_on_host(reading));
}

/* This uses major faults, because a guest that only reads its disk causes none, however much page
 * cache it churns through. It uses the whole host's stall time, because KVM hands a guest's faults
 * to workers outside the guest's cgroup. */
static bool pages_heavily(const struct memory_reading *before, const struct memory_reading *now)
{
    uint64_t period_ns = (uint64_t)(now->time - before->time);
    uint64_t faults = excess(now->sandboxes.major_faults, before->sandboxes.major_faults);
    uint64_t rate = faults * 1000 / (period_ns / NS_PER_MS);

    if (now->sandboxes.refault_bytes <= before->sandboxes.refault_bytes)
        return false;
    if (!now->host.has_psi)
        return rate >= FAULT_RATE_WITHOUT_PSI;
    return rate >= FAULT_RATE_WITH_PSI &&
           excess(now->host.stall_ns, before->host.stall_ns) >= period_ns / 100 * STALL_PERCENT;
}

/* Thrashing also requires refaults of more than twice the cache's size. A guest that reads its
 * memory back only once, as after a wake, reads no more than the cache holds. */
static bool is_thrashing(struct paging_history *history, const struct memory_reading *now)
{
    if (history->last.time == 0 || now->time < history->last.time)
        history->calm = history->last = *now;
    if (now->time - history->last.time >= PAGING_PERIOD_NS) {
        if (!pages_heavily(&history->last, now))
            history->calm = *now;
        history->last = *now;
    }

    const struct memory_reading *from = &history->calm, *to = &history->last;
    return to->time - from->time >= THRASHING_AFTER_NS &&
           excess(to->sandboxes.refault_bytes, from->sandboxes.refault_bytes) >
               2 * to->sandboxes.cache_bytes;
}

/* Returns true if the cap or the host is what limits the page cache. A sandbox can also thrash
 * against its own limit, and ending another sandbox would not help with that. */
static bool cache_cannot_grow(const struct memory_reading *reading)
{
    return shortage_headroom(reading) <
           reading->sandboxes.cache_bytes + shortage_margin(reading->cap_bytes);
}

enum shortage shortage_judge(struct paging_history *history, const struct memory_reading *reading)
{
    bool thrashing = is_thrashing(history, reading);

    if (headroom_at_cap(reading) == 0)
        return SHORTAGE_AT_CAP;
    if (headroom_on_host(reading) == 0)
        return SHORTAGE_ON_HOST;
    return thrashing && cache_cannot_grow(reading) ? SHORTAGE_THRASHING : SHORTAGE_NONE;
}

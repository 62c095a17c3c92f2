#include "keeper/memory_watch.h"

#include <string.h>

#include "base/clock.h"
#include "keeper/memory_cap.h"

/* The next check comes before guests that allocate at this rate could use the headroom up. */
#define FILL_BYTES_PER_MS MIB
#define CHECK_INTERVAL_MIN_MS 200
#define CHECK_INTERVAL_MAX_MS 1000

/* A victim has only so long to accept and to leave, because its keeper may be stopped or in a long
 * call, and its hibernation may be very slow. */
#define ACCEPT_TIMEOUT_MS 3000
#define LEAVE_TIMEOUT_MS 20000
#define LEAVE_BYTES_PER_MS (32 * KIB)
/* If a VMM is already exiting, the choice of a victim waits this long, since that VMM's memory may
 * be enough. */
#define EXIT_TIMEOUT_MS 1000

/* If all sandboxes together hold less than this, retiring one would not relieve the shortage. */
#define WORTH_RETIRING (64 * MIB)

struct survey {
    const struct memory_watch *watch;
    struct member heaviest;
    uint64_t heaviest_bytes, total_bytes;
    bool one_is_exiting;
};

static int64_t ms_since(int64_t time)
{
    return (clock_now() - time) / NS_PER_MS;
}

static void add_private_bytes(void *total, const struct member *member)
{
    *(uint64_t *)total += accounting_read_process(member->vmm).private_bytes;
}

/* The kernel would enforce a limit below the present use by killing, so it is given a lowered cap
 * only after enough sandboxes have left. Sandboxes in their callers' cgroups are outside the
 * kernel's limit, but count toward the cap here. */
static struct memory_reading measure_and_cap(struct memory_watch *watch,
                                             const struct roster *roster)
{
    static struct cgroup parent;
    struct memory_cap cap;
    struct error ignored;

    if (memory_cap_read(&cap, &ignored) == 0 || watch->cap_bytes == 0)
        watch->cap_bytes = cap.cap_bytes;
    if (parent.count == 0)
        cgroup_plan(&parent, "", CGROUP_UNDER_DAYFLY, &ignored);

    struct memory_reading reading = {clock_now(), cap.host_bytes, watch->cap_bytes,
                                     accounting_read_cgroup(&parent), accounting_read_host()};
    uint64_t high_bytes = watch->cap_bytes - shortage_margin(watch->cap_bytes) / 2;

    if (reading.sandboxes.used_bytes < high_bytes)
        accounting_cap_memory(&parent, high_bytes, watch->cap_bytes, &ignored);
    roster_visit(roster, true, add_private_bytes, &reading.sandboxes.used_bytes);
    return reading;
}

static bool was_passed_over(const struct memory_watch *watch, pid_t keeper)
{
    for (size_t i = 0; i < PASSED_OVER_MAX; i++) {
        if (watch->passed_over[i] == keeper)
            return true;
    }
    return false;
}

static void pass_over(struct memory_watch *watch, pid_t keeper)
{
    memmove(watch->passed_over + 1, watch->passed_over, (PASSED_OVER_MAX - 1) * sizeof keeper);
    watch->passed_over[0] = keeper;
}

/* Clears the victim once it has left or has taken too long, or if it can still be spared. */
static void follow_victim(struct memory_watch *watch, const struct roster *roster)
{
    const struct victim *victim = &watch->victim;
    int64_t timeout_ms = victim->accepted
                             ? LEAVE_TIMEOUT_MS + (int64_t)(victim->bytes / LEAVE_BYTES_PER_MS)
                             : ACCEPT_TIMEOUT_MS;

    if (!roster_has(roster, &victim->member)) {
        watch->short_since = clock_now();
        watch->paging = (struct paging_history){0};
    } else if (ms_since(victim->chosen_at) > timeout_ms) {
        pass_over(watch, victim->member.keeper);
    } else if (victim->accepted || watch->shortage != SHORTAGE_NONE) {
        return;
    }
    watch->victim = (struct victim){0};
}

static void weigh(void *context, const struct member *member)
{
    struct survey *survey = context;
    struct process_usage usage = accounting_read_process(member->vmm);
    uint64_t bytes =
        survey->watch->shortage == SHORTAGE_THRASHING ? usage.resident_bytes : usage.private_bytes;

    if (was_passed_over(survey->watch, member->keeper))
        return;
    survey->one_is_exiting |= usage.resident_bytes == 0;
    survey->total_bytes += bytes;
    if (bytes > survey->heaviest_bytes) {
        survey->heaviest = *member;
        survey->heaviest_bytes = bytes;
    }
}

/* Where other programs have filled the host, ending tiny sandboxes would gain nothing. */
static bool is_worth_it(const struct survey *survey, uint64_t host_bytes)
{
    if (survey->watch->shortage == SHORTAGE_ON_HOST && survey->total_bytes < host_bytes / 4)
        return survey->heaviest_bytes >= WORTH_RETIRING;
    return survey->total_bytes >= WORTH_RETIRING;
}

/* Returns true if it has chosen a victim. */
static bool choose_victim(struct memory_watch *watch, const struct roster *roster,
                          uint64_t host_bytes)
{
    struct survey survey = {watch};

    roster_visit(roster, false, weigh, &survey);
    roster_visit(roster, true, weigh, &survey);
    if (!is_worth_it(&survey, host_bytes)) {
        watch->shortage = SHORTAGE_NONE;
        return false;
    }
    if (survey.one_is_exiting && ms_since(watch->short_since) < EXIT_TIMEOUT_MS)
        return false;
    watch->victim =
        (struct victim){survey.heaviest, watch->shortage, survey.heaviest_bytes, clock_now()};
    return true;
}

/* A time that is too far ahead was written before a reboot, on a host whose /run survives
 * reboots. */
bool memory_watch_is_due(const struct memory_watch *watch)
{
    return clock_now() >= watch->next_check ||
           watch->next_check > deadline_in_ms(CHECK_INTERVAL_MAX_MS);
}

/* The check that finds the victim gone never chooses the next one, because it may have measured the
 * memory before the victim left. */
bool memory_watch_check(struct memory_watch *watch, const struct roster *roster)
{
    struct memory_reading reading = measure_and_cap(watch, roster);
    uint64_t wait_ms = shortage_headroom(&reading) / FILL_BYTES_PER_MS;
    bool was_short = watch->shortage != SHORTAGE_NONE, chosen = false;

    watch->shortage = shortage_judge(&watch->paging, &reading);
    if (!was_short)
        watch->short_since = reading.time;
    if (watch->victim.member.keeper)
        follow_victim(watch, roster);
    else if (watch->shortage != SHORTAGE_NONE)
        chosen = choose_victim(watch, roster, reading.host_bytes);

    bool is_short = watch->shortage != SHORTAGE_NONE;
    if (!is_short)
        memset(watch->passed_over, 0, sizeof watch->passed_over);
    watch->next_check =
        deadline_in_ms(is_short || watch->victim.member.keeper
                           ? MEMORY_WATCH_ALERT_MS
                           : MIN(MAX(wait_ms, CHECK_INTERVAL_MIN_MS), CHECK_INTERVAL_MAX_MS));
    return chosen || (is_short && !was_short);
}

static void signal_member(void *context, const struct member *member)
{
    (void)context;
    if (member->keeper != getpid())
        kill(member->keeper, MEMORY_WATCH_SIGNAL);
}

void memory_watch_signal_all(const struct roster *roster)
{
    roster_visit(roster, false, signal_member, NULL);
    roster_visit(roster, true, signal_member, NULL);
}

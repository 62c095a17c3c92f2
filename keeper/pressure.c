#include "keeper/pressure.h"

#include <inttypes.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/text.h"
#include "jailer/oom.h"
#include "keeper/memory_cap.h"
#include "keeper/memory_watch.h"

/* The first turn comes this late so that a create and a short command are over before it, and pay
 * nothing for the watch. */
#define FIRST_TURN_MS 250
/* How often a keeper makes sure that another one is still watching. */
#define STANDBY_MS 2000

/* Guests can allocate faster than a victim hibernates, so a growing guest is throttled. A CPU quota
 * slows it without cutting its calls off as a pause would, and needs no help from the VMM. */
#define THROTTLED_CPU_PERCENT 1
#define GROWTH_ALLOWED (4 * MIB)
/* A victim runs on until its guest has synced, which takes CPU and some memory. */
#define VICTIM_GROWTH_ALLOWED (16 * MIB)

static struct {
    struct keeper *keeper;
    struct roster roster;
    struct alarm alarm;
    struct watch signals;
    uint64_t cpu_percent;
    uint64_t allowed_bytes; /* during a shortage, the VMM is throttled above this size */
    bool throttled;
} pressure = {.roster.fd = -1, .signals.fd = -1};

int pressure_oom_score(const struct keeper *keeper)
{
    return keeper->persistent ? OOM_SCORE_USUAL : OOM_SCORE_FIRST;
}

void pressure_update_oom_score(const struct keeper *keeper)
{
    if (keeper->vmm.pid > 0)
        oom_set_score(keeper->vmm.pid, pressure_oom_score(keeper), &(struct error){0});
}

static void set_throttled(bool throttled)
{
    uint64_t percent = throttled ? THROTTLED_CPU_PERCENT : pressure.cpu_percent;

    if (throttled != pressure.throttled &&
        accounting_limit_cpu(&pressure.keeper->cgroup, percent, &(struct error){0}) == 0)
        pressure.throttled = throttled;
}

void pressure_unthrottle(void)
{
    set_throttled(false);
}

/* A VMM that is saving its guest, or that a bake is about to save, must keep its CPU. A guest
 * that is being hibernated is paused by the time that it is saved. */
static void throttle_if_growing(bool is_short)
{
    const struct keeper *keeper = pressure.keeper;
    uint64_t bytes = accounting_read_process(keeper->vmm.pid).private_bytes;
    bool is_copying = keeper->capture.task.pid > 0 && !capture_is_hibernating(&keeper->capture);
    bool exempt = keeper->start.boot || keeper->paused || is_copying;

    if (!is_short || pressure.allowed_bytes == 0)
        pressure.allowed_bytes = bytes + GROWTH_ALLOWED;
    set_throttled(!exempt && bytes > pressure.allowed_bytes);
}

static void retire(const struct memory_watch *watch)
{
    static char cause[200];
    char reason[96];

    if (watch->victim.shortage == SHORTAGE_AT_CAP)
        text_format(reason, sizeof reason,
                    "all sandboxes together were near their cap of %" PRIu64 " MiB",
                    watch->cap_bytes / MIB);
    else
        text_copy(reason, sizeof reason,
                  watch->victim.shortage == SHORTAGE_ON_HOST ? "almost none was available"
                                                             : "its sandboxes were thrashing");
    text_format(cause, sizeof cause,
                "the host ran out of memory: %s, and this sandbox used %" PRIu64 " MiB", reason,
                watch->victim.bytes / MIB);
    pressure.allowed_bytes = watch->victim.bytes + VICTIM_GROWTH_ALLOWED;
    pressure_unthrottle();
    keeper_retire(pressure.keeper, false, cause);
}

static bool is_asked_to_leave(const struct memory_watch *watch)
{
    return watch->victim.member.keeper == pressure.roster.self.keeper && !watch->victim.accepted;
}

/* Returns true if this keeper has made the check, and so must also make the next one. */
static bool take_part(struct memory_watch *watch)
{
    const struct roster *roster = &pressure.roster;

    roster_read(roster, watch, sizeof *watch);
    if ((!memory_watch_is_due(watch) && !is_asked_to_leave(watch)) || !roster_try_lock(roster))
        return false;
    roster_read(roster, watch, sizeof *watch);

    bool due = memory_watch_is_due(watch);
    bool must_signal = due && memory_watch_check(watch, roster);
    bool must_leave = is_asked_to_leave(watch);

    watch->victim.accepted |= must_leave;
    roster_commit(roster, watch, sizeof *watch);
    if (must_signal)
        memory_watch_signal_all(roster);
    if (must_leave)
        retire(watch);
    return due;
}

static void on_signal(struct watch *watch, uint32_t events)
{
    struct signalfd_siginfo info;

    (void)events;
    if (read(watch->fd, &info, sizeof info) > 0)
        loop_set_alarm(&pressure.keeper->loop, &pressure.alarm, clock_now());
}

/* Without the signal, the keeper still hears of a shortage at its next turn. */
static int join(struct keeper *keeper)
{
    sigset_t set;

    oom_protect_self();
    TRY(roster_join(&pressure.roster, keeper->vmm.pid, keeper->start.in_callers_cgroup));
    sigemptyset(&set);
    sigaddset(&set, MEMORY_WATCH_SIGNAL);
    sigprocmask(SIG_BLOCK, &set, NULL);
    pressure.signals = (struct watch){signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), on_signal};
    loop_watch(&keeper->loop, &pressure.signals, EPOLLIN);
    return 0;
}

static void take_turn(struct alarm *alarm)
{
    struct keeper *keeper = pressure.keeper;
    struct memory_watch watch;

    if (keeper->ending || keeper->vmm.pid <= 0)
        return;
    loop_set_alarm(&keeper->loop, alarm, deadline_in_ms(STANDBY_MS));
    if (pressure.roster.fd < 0 && join(keeper) < 0)
        return;
    if (take_part(&watch))
        loop_set_alarm(&keeper->loop, alarm, watch.next_check);
    if (keeper->vmm.pid > 0)
        throttle_if_growing(watch.shortage != SHORTAGE_NONE);
    if (watch.shortage != SHORTAGE_NONE || watch.victim.member.keeper || pressure.throttled)
        loop_set_alarm(&keeper->loop, alarm, deadline_in_ms(MEMORY_WATCH_ALERT_MS));
}

/* Closing the roster's file takes the keeper off it. */
void pressure_note_new_vmm(struct keeper *keeper)
{
    if (pressure.roster.fd < 0)
        return;
    fd_close(&pressure.roster.fd);
    loop_drop(&keeper->loop, &pressure.signals);
    join(keeper);
}

int pressure_open(struct keeper *keeper, uint64_t cpu_percent, struct error *err)
{
    TRY(memory_cap_read(&(struct memory_cap){0}, err));
    pressure.keeper = keeper;
    pressure.cpu_percent = cpu_percent;
    pressure.alarm.ring = take_turn;
    loop_set_alarm(&keeper->loop, &pressure.alarm, deadline_in_ms(FIRST_TURN_MS));
    return 0;
}

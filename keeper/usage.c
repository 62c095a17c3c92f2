#include "keeper/usage.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "keeper/persistence.h"
#include "store/dormant.h"

#define FIRST_CHECKPOINT_MS 1000
#define CHECKPOINT_MS 60000

void usage_inherit(struct keeper *keeper)
{
    struct usage *usage = &keeper->usage;
    AUTO_CLOSE int stored = dormant_find(keeper->start.id.text);
    AUTO(record_free) struct record record = {0};

    dormant_describe(&record, keeper->start.id.text, &(struct error){0});
    usage->earlier = record.totals;
    usage->cold_boots = record.cold_boots + keeper->start.cold;
    if (record.quota_from != RECORD_ABSENT) {
        usage->quota_from = record.quota_from;
        usage->quota_inherited = record.quota_inherited;
    }
    usage->last_ended = record.ended_at;
    text_copy(usage->last_cause, sizeof usage->last_cause, record.cause ?: "");
    record_copy_logs(stored, keeper->folder);
}

/* Adds up the top and the layers, including the bake's, so that a fork does not make the figure
 * drop. */
static uint64_t disk_in_use(const struct keeper *keeper)
{
    struct fd_list files = keeper->frozen.disk;
    uint64_t bytes = 0;
    struct stat info;

    files.fds[0] = keeper->top;
    for (size_t i = 0; i < files.count; i++)
        bytes += fstat(files.fds[i], &info) < 0 ? 0 : (uint64_t)info.st_blocks * S_BLKSIZE;
    return bytes;
}

static uint64_t status_bytes(const struct blob *status, const char *label)
{
    const char *line = status->data ? strstr((const char *)status->data, label) : NULL;

    return line ? strtoull(line + strlen(label), NULL, 10) * KIB : 0;
}

struct memory_use {
    uint64_t own, shared;
};

/* Updates the totals from the kernel's accounting, which the VMM cannot falsify. */
static struct memory_use measure(struct keeper *keeper)
{
    struct usage_totals *own = &keeper->usage.own;
    AUTO(blob_free) struct blob status = {0};
    struct error ignored;
    clockid_t clock;
    char path[32];

    network_count_bytes(&keeper->egress.network, &own->sent_bytes, &own->received_bytes, &ignored);
    if (keeper->vmm.pid > 0) {
        text_format(path, sizeof path, "/proc/%d/status", keeper->vmm.pid);
        file_read(AT_FDCWD, path, 16 * KIB, &status, &ignored);
        if (clock_getcpuclockid(keeper->vmm.pid, &clock) == 0)
            own->cpu_used_ms = (uint64_t)(clock_ns(clock) / NS_PER_MS);
    }
    own->memory_peak_bytes = MAX(own->memory_peak_bytes, status_bytes(&status, "\nVmHWM:"));
    return (struct memory_use){status_bytes(&status, "\nRssAnon:"),
                               status_bytes(&status, "\nRssFile:") +
                                   status_bytes(&status, "\nRssShmem:")};
}

/* This makes the system call directly, because glibc's waitid does not return the resource
 * usage. */
void usage_note_exit(struct keeper *keeper)
{
    struct usage_totals *own = &keeper->usage.own;
    struct rusage used;

    if (TEMP_FAILURE_RETRY(syscall(SYS_waitid, P_PID, keeper->vmm.pid, &(siginfo_t){0},
                                   WEXITED | WNOWAIT, &used)) < 0)
        return;

    struct timeval cpu;
    timeradd(&used.ru_utime, &used.ru_stime, &cpu);
    own->cpu_used_ms = MAX(own->cpu_used_ms, (uint64_t)(cpu.tv_sec * 1000 + cpu.tv_usec / 1000));
    own->memory_peak_bytes = MAX(own->memory_peak_bytes, (uint64_t)used.ru_maxrss * KIB);
}

static uint64_t traffic(const struct usage_totals *totals)
{
    return totals->sent_bytes + totals->received_bytes;
}

void usage_begin_quota(struct keeper *keeper)
{
    measure(keeper);
    keeper->usage.quota_from = traffic(&keeper->usage.earlier) + traffic(&keeper->usage.own);
    keeper->usage.quota_inherited = 0;
}

uint64_t usage_quota_spent(struct keeper *keeper)
{
    const struct usage *usage = &keeper->usage;

    if (!keeper->egress.policy.quota)
        return 0;
    measure(keeper);

    uint64_t all = traffic(&usage->earlier) + traffic(&usage->own);
    return MIN(usage->quota_inherited + (all - MIN(all, usage->quota_from)), (uint64_t)INT64_MAX);
}

struct record usage_describe(struct keeper *keeper)
{
    struct memory_use memory = measure(keeper);
    const struct usage *usage = &keeper->usage;
    const struct usage_totals *earlier = &usage->earlier, *own = &usage->own;

    return (struct record){
        .version = RECORD_VERSION,
        .id = keeper->start.id.text,
        .spec = keeper->frozen.spec,
        .created = keeper->created,
        .ended_at = usage->last_ended,
        .cause = usage->last_cause,
        .ttl_left_ms = RECORD_ABSENT,
        .cold_boots = usage->cold_boots,
        .disk_used_bytes = disk_in_use(keeper),
        .totals = {earlier->cpu_used_ms + own->cpu_used_ms,
                   MAX(earlier->memory_peak_bytes, own->memory_peak_bytes),
                   earlier->sent_bytes + own->sent_bytes,
                   earlier->received_bytes + own->received_bytes},
        .quota_from = usage->quota_from,
        .quota_inherited = usage->quota_inherited,
        .memory_used_bytes = memory.own,
        .memory_shared_bytes = memory.shared,
    };
}

struct record usage_make_record(struct keeper *keeper, const char *cause)
{
    struct record record = usage_describe(keeper);

    record_set_cause(&record, cause);
    return record;
}

static void on_checkpoint(struct alarm *alarm)
{
    usage_checkpoint(CONTAINER_OF(alarm, struct keeper, usage.checkpoint));
}

static void schedule(struct keeper *keeper, uint64_t ms)
{
    keeper->usage.checkpoint.ring = on_checkpoint;
    loop_stop_alarm(&keeper->loop, &keeper->usage.checkpoint);
    loop_set_alarm(&keeper->loop, &keeper->usage.checkpoint, deadline_in_ms(ms));
}

void usage_schedule_checkpoint(struct keeper *keeper)
{
    if (keeper_has_record(keeper))
        schedule(keeper, FIRST_CHECKPOINT_MS);
}

void usage_checkpoint(struct keeper *keeper)
{
    struct record record = usage_make_record(keeper, CAUSE_HOST_DOWN);
    struct error ignored;

    record_write(keeper->folder, &record, &ignored);
    if (keeper->unsaved)
        persistence_save(keeper, &ignored);
    if (keeper->persistent)
        record_write(keeper->stored, &record, &ignored);
    schedule(keeper, CHECKPOINT_MS);
}

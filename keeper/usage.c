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
#include "store/record.h"

#define FIRST_CHECKPOINT_MS 1000
#define CHECKPOINT_MS 60000

struct inherited {
    struct usage_totals totals;
    uint64_t cold_boots, quota_from, quota_inherited, ended;
    const char *cause;
};

/* clang-format off */
#define NUMBER(key, member) {key, FIELD_NUMBER, offsetof(struct inherited, member), .max = INT64_MAX}
/* clang-format on */

static const struct field inherited_fields[] = {
    NUMBER("cpu_used_ms", totals.cpu_used_ms),
    NUMBER("memory_peak_bytes", totals.memory_peak_bytes),
    NUMBER("sent_bytes", totals.sent_bytes),
    NUMBER("received_bytes", totals.received_bytes),
    NUMBER("cold_boots", cold_boots),
    NUMBER("quota_from", quota_from),
    NUMBER("quota_inherited", quota_inherited),
    NUMBER("ended_at", ended),
    {"cause", FIELD_STRING, offsetof(struct inherited, cause), .max = RECORD_SIZE_MAX},
    {0},
};

void usage_inherit_quota(struct keeper *keeper)
{
    json_t *spent = json_object_get(keeper->frozen.facts, "quota_spent");

    keeper->usage.quota_inherited = (uint64_t)json_integer_value(spent);
}

void usage_inherit(struct keeper *keeper)
{
    struct usage *usage = &keeper->usage;
    AUTO_CLOSE int stored = dormant_find(keeper->spec.id);
    AUTO_JSON *record = dormant_describe(keeper->spec.id, &(struct error){0});
    struct inherited inherited = {.cause = ""};

    json_read_known(record, inherited_fields, &inherited, &(struct error){0});
    usage->earlier = inherited.totals;
    usage->cold_boots = inherited.cold_boots + keeper->spec.cold;
    usage->quota_from = inherited.quota_from;
    if (json_object_get(record, "quota_from"))
        usage->quota_inherited = inherited.quota_inherited;
    else
        usage_inherit_quota(keeper);
    usage->last_ended = inherited.ended;
    text_copy(usage->last_cause, sizeof usage->last_cause, inherited.cause);
    record_copy_logs(stored, keeper->folder);
}

/* The layers count too, the bake's among them, so that a fork does not make the figure drop. */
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

/* From the kernel's accounts, which the VMM cannot falsify. */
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

/* glibc's waitid does not pass the usage on. */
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

static void set_number(json_t *object, const char *key, uint64_t value)
{
    json_object_set_new(object, key, json_integer((json_int_t)value));
}

/* What a record and an answer share. */
static json_t *describe_life(const struct keeper *keeper)
{
    const struct usage_totals *earlier = &keeper->usage.earlier, *own = &keeper->usage.own;
    json_t *life = stored_lasting_facts(keeper->frozen.facts);

    json_object_set_new(life, "id", json_string(keeper->spec.id));
    set_number(life, "created", (uint64_t)keeper->created);
    set_number(life, "cold_boots", keeper->usage.cold_boots);
    set_number(life, "cpu_used_ms", earlier->cpu_used_ms + own->cpu_used_ms);
    set_number(life, "memory_peak_bytes", MAX(earlier->memory_peak_bytes, own->memory_peak_bytes));
    set_number(life, "disk_used_bytes", disk_in_use(keeper));
    set_number(life, "sent_bytes", earlier->sent_bytes + own->sent_bytes);
    set_number(life, "received_bytes", earlier->received_bytes + own->received_bytes);
    return life;
}

json_t *usage_describe(struct keeper *keeper)
{
    struct memory_use memory = measure(keeper);
    json_t *answer = describe_life(keeper);

    set_number(answer, "memory_used_bytes", memory.own);
    set_number(answer, "memory_shared_bytes", memory.shared);
    set_number(answer, "ended_at", keeper->usage.last_ended);
    json_object_set_new(answer, "cause", json_string(keeper->usage.last_cause));
    return answer;
}

json_t *usage_make_record(struct keeper *keeper, const char *cause)
{
    measure(keeper);

    json_t *record = describe_life(keeper);
    set_number(record, "version", RECORD_VERSION);
    set_number(record, "quota_from", keeper->usage.quota_from);
    set_number(record, "quota_inherited", keeper->usage.quota_inherited);
    record_set_cause(record, cause);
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
    AUTO_JSON *record = usage_make_record(keeper, CAUSE_HOST_DOWN);
    struct error ignored;

    record_write(keeper->folder, record, &ignored);
    if (keeper->unsaved)
        persistence_save(keeper, &ignored);
    if (keeper->persistent)
        record_write(keeper->stored, record, &ignored);
    schedule(keeper, CHECKPOINT_MS);
}

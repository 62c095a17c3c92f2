#include "service/broker/audit.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "service/broker/call.h"
#include "service/broker/shared.h"

#define AUDIT_SIZE_MAX (64 * MIB)

static struct {
    pthread_mutex_t lock;
} * rotation;

static int open_audit_log(void)
{
    return open(settings.audit_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
}

int audit_open(struct error *err)
{
    AUTO_CLOSE int fd = open_audit_log();

    if (fd < 0)
        return error_errno(err, "cannot open the audit log %s", settings.audit_path);
    return (rotation = shared_create(sizeof *rotation, err)) ? 0 : -1;
}

/* The log's size is bounded, because callers without an API key can add lines to it. */
static void rotate_audit_log(void)
{
    LOCKED(&rotation->lock);
    char older[PATH_MAX];
    struct stat info;

    if (stat(settings.audit_path, &info) == 0 && S_ISREG(info.st_mode) &&
        (uint64_t)info.st_size > AUDIT_SIZE_MAX &&
        text_format(older, sizeof older, "%s.1", settings.audit_path))
        rename(settings.audit_path, older);
}

void audit_write(const struct audit_entry *entry)
{
    AUTO_JSON *line =
        json_pack("{so ss ss ss ss% ss sI}", "time", describe_time(clock_date()), "peer",
                  entry->peer, "key", entry->key, "operation", entry->operation, "sandbox",
                  entry->sandbox, strnlen(entry->sandbox, LOGGED_ID_LENGTH), "result",
                  entry->fault ? fault_name(entry->fault) : "ok", "duration_ms",
                  (json_int_t)((clock_now() - entry->start) / NS_PER_MS));
    const struct dayfly_info *ended = entry->ended;
    char text[2 * KIB];

    if (ended)
        json_object_update_new(line, json_pack("{so si ss so}", "time", describe_time(ended->ended),
                                               "duration_ms", 0, "cause", ended->cause, "usage",
                                               describe_usage(ended)));

    size_t size = json_dumpb(line, text, sizeof text - 1, JSON_COMPACT);

    size = MIN(size, sizeof text - 1);
    text[size++] = '\n';
    rotate_audit_log();

    AUTO_CLOSE int fd = open_audit_log();
    if (io_write(fd, text, size) < 0)
        log_error("cannot write the audit log %s", settings.audit_path);
}

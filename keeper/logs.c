#include "keeper/logs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "store/registry.h"

#define READ_SIZE (16 * KIB)
#define REST_MS 20
#define DRAIN_READS_MAX 64

/* A failure loses some of the log, and nothing else. */
static void append(int folder, struct log_file *file, const char *data, size_t size)
{
    struct stat info;

    /* A sandbox that was woken appends to the logs that it had before. */
    if (file->fd < 0 && fstatat(folder, file->name, &info, 0) == 0)
        file->size = (size_t)info.st_size;
    if (file->size + size > file->size_max) {
        renameat(folder, file->name, folder, file->old_name);
        fd_close(&file->fd);
        file->size = 0;
    }
    if (file->fd < 0)
        file->fd = openat(
            folder, file->name,
            O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | (file->size ? O_APPEND : O_TRUNC), 0600);
    io_write(file->fd, data, size);
    file->size += size;
}

static void end_line(struct log_source *source)
{
    static const char *const markers[] = {":main] ", "dayfly-init: ", "dayfly-gateway: ",
                                          "dayfly-interceptor: ", "Kernel panic - not syncing: "};

    text_make_printable(source->line, source->length);
    source->line[source->length] = '\0';
    source->length = 0;
    for (size_t i = 0; i < ARRAY_LEN(markers); i++) {
        const char *found = strstr(source->line, markers[i]);

        if (found)
            text_copy(source->notable, sizeof source->notable, found + strlen(markers[i]));
    }
}

static bool read_source(struct log_source *source)
{
    char data[READ_SIZE];
    ssize_t size = read(source->pipe.fd, data, sizeof data);

    if (size == 0 || (size < 0 && errno != EAGAIN))
        loop_drop(source->logs->loop, &source->pipe);
    if (size <= 0)
        return false;

    append(source->logs->folder, source->file, data, (size_t)size);
    for (ssize_t i = 0; i < size; i++) {
        if (data[i] == '\n')
            end_line(source);
        else if (data[i] != '\r' && source->length < sizeof source->line - 1)
            source->line[source->length++] = data[i];
    }
    return true;
}

/* After each read the pipe is left alone for a while, so a guest that floods a log slows only
 * itself. */
static void on_pipe(struct watch *watch, uint32_t events)
{
    struct log_source *source = CONTAINER_OF(watch, struct log_source, pipe);

    (void)events;
    if (read_source(source)) {
        loop_watch(source->logs->loop, watch, 0);
        loop_set_alarm(source->logs->loop, &source->logs->resume, deadline_in_ms(REST_MS));
    }
}

static void on_resume(struct alarm *alarm)
{
    struct logs *logs = CONTAINER_OF(alarm, struct logs, resume);

    for (size_t kind = 0; kind < LOG_KIND_COUNT; kind++) {
        if (logs->sources[kind].pipe.fd >= 0)
            loop_watch(logs->loop, &logs->sources[kind].pipe, EPOLLIN);
    }
}

void logs_init(struct logs *logs, int folder, struct loop *loop)
{
    *logs = (struct logs){
        loop,
        folder,
        .resume.ring = on_resume,
        .console = {ENTRY_LOG, ENTRY_OLD_LOG, .size_max = CONSOLE_LOG_PART_SIZE, .fd = -1},
        .egress = {ENTRY_EGRESS_LOG, ENTRY_OLD_EGRESS_LOG, .size_max = EGRESS_LOG_PART_SIZE,
                   .fd = -1},
    };
    for (size_t kind = 0; kind < LOG_KIND_COUNT; kind++)
        logs->sources[kind].pipe.fd = -1;
}

int logs_open_pipe(struct logs *logs, enum log_kind kind, struct error *err)
{
    struct log_source *source = &logs->sources[kind];
    int ends[2];

    loop_drop(logs->loop, &source->pipe);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe for a log");
    *source = (struct log_source){
        logs, kind == LOG_OF_GATEWAY ? &logs->egress : &logs->console, {ends[0], on_pipe}};

    AUTO_CLOSE int writer = ends[1];
    if (fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0 ||
        loop_watch(logs->loop, &source->pipe, EPOLLIN) < 0)
        return error_errno(err, "cannot watch a log's pipe");
    return fd_take(&writer);
}

int logs_share_pipe(struct logs *logs, enum log_kind kind, struct error *err)
{
    char path[32];

    if (logs->sources[kind].pipe.fd < 0)
        return logs_open_pipe(logs, kind, err);
    text_format(path, sizeof path, "/proc/self/fd/%d", logs->sources[kind].pipe.fd);

    int writer = open(path, O_WRONLY | O_CLOEXEC);
    return writer < 0 ? error_errno(err, "cannot open a log's pipe") : writer;
}

void logs_drain(struct logs *logs, enum log_kind kind)
{
    struct log_source *source = &logs->sources[kind];

    for (int i = 0; i < DRAIN_READS_MAX && source->pipe.fd >= 0 && read_source(source); i++)
        continue;
}

/* The notice starts with a newline, because the gateway may have left half a line. */
void logs_add_notice(struct logs *logs, const char *text)
{
    AUTO_JSON *notice =
        json_pack("{sI ss ss}", "time_ms", (json_int_t)(clock_ns(CLOCK_REALTIME) / NS_PER_MS),
                  "event", "notice", "reason", text);
    AUTO_FREE char *line = json_dumps(notice, JSON_COMPACT);
    const char *const parts[] = {"\n", line, "\n"};

    for (size_t i = 0; line && i < ARRAY_LEN(parts); i++)
        append(logs->folder, &logs->egress, parts[i], strlen(parts[i]));
}

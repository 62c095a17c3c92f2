#include "sandbox/keeper/console_log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "sandbox/registry.h"

#define READ_SIZE (16 * KIB)
#define REST_MS 20
#define DRAIN_READS_MAX 64

/* A failure loses some of the log, and nothing else. */
static void append(struct console_log *log, const char *data, size_t size)
{
    if (log->size + size > CONSOLE_LOG_PART_SIZE) {
        renameat(log->folder, ENTRY_LOG, log->folder, ENTRY_OLD_LOG);
        fd_close(&log->file);
        log->size = 0;
    }
    if (log->file < 0)
        log->file = openat(log->folder, ENTRY_LOG,
                           O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    io_write(log->file, data, size);
    log->size += size;
}

static void end_line(struct log_source *source)
{
    static const char *const markers[] = {
        "dayfly-vmm: ", "dayfly-init: ", "Kernel panic - not syncing: "};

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
        loop_drop(source->log->loop, &source->pipe);
    if (size <= 0)
        return false;

    append(source->log, data, (size_t)size);
    for (ssize_t i = 0; i < size; i++) {
        if (data[i] == '\n')
            end_line(source);
        else if (data[i] != '\r' && source->length < sizeof source->line - 1)
            source->line[source->length++] = data[i];
    }
    return true;
}

static void on_pipe(struct watch *watch, uint32_t events)
{
    struct log_source *source = CONTAINER_OF(watch, struct log_source, pipe);

    (void)events;
    if (read_source(source)) {
        loop_watch(source->log->loop, watch, 0);
        source->log->rest_until = MIN(source->log->rest_until, deadline_in_ms(REST_MS));
    }
}

static int open_source(struct console_log *log, struct log_source *source, int *writer)
{
    int ends[2];

    TRY(pipe2(ends, O_CLOEXEC));
    *source = (struct log_source){log, {ends[0], on_pipe}};
    *writer = ends[1];
    TRY(fcntl(ends[0], F_SETFL, O_NONBLOCK));
    return loop_watch(log->loop, &source->pipe, EPOLLIN);
}

int console_log_open(struct console_log *log, int folder, struct loop *loop, int writers[2],
                     struct error *err)
{
    *log = (struct console_log){loop, folder, .file = -1, .rest_until = NEVER};
    if (open_source(log, &log->console, &writers[0]) < 0 ||
        open_source(log, &log->vmm, &writers[1]) < 0)
        return error_errno(err, "cannot make the console's pipes");
    return 0;
}

void console_log_wake(struct console_log *log)
{
    log->rest_until = NEVER;
    loop_watch(log->loop, &log->console.pipe, EPOLLIN);
    loop_watch(log->loop, &log->vmm.pipe, EPOLLIN);
}

void console_log_drain(struct console_log *log)
{
    for (int i = 0; i < DRAIN_READS_MAX && read_source(&log->console); i++)
        continue;
    for (int i = 0; i < DRAIN_READS_MAX && read_source(&log->vmm); i++)
        continue;
}

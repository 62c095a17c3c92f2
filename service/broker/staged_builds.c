/* Runs a staged build, which goes on after its caller has hung up, and reads its log.
 *
 * Each line of the log is a JSON object. The last one has "error", which is empty after a success.
 * The worker holds a lock on the log, so a log with no such line and no lock was cut off. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "base/utf8.h"
#include "service/broker/own_templates.h"
#include "service/broker/staging.h"

#define LOG_SIZE_MAX (4 * MIB)

/* The log of the one build that this process runs. */
static struct {
    int fd;
    uint64_t size;
} build_log = {-1};

static int open_log(const struct call *call, int flags)
{
    const char *id = call->request.build.id;
    AUTO_CLOSE int folder = staging_open(call);
    char name[NAME_MAX];

    TRY(folder);
    text_format(name, sizeof name, "%s" STAGED_LOG_SUFFIX, id);
    errno = ENOENT;

    int fd = text_is_name(id, NAME_MAX, "-") ? openat(folder, name, flags | O_CLOEXEC, 0600) : -1;
    if (fd < 0 && errno == ENOENT)
        return error_set(last_error(), ENOENT, "this node has no such build");
    if (fd < 0 && errno == EEXIST)
        return error_set(last_error(), EEXIST, "that build has been started already");
    return fd < 0 ? error_errno(last_error(), "cannot open the build's log") : fd;
}

static void add_line(const char *key, const char *text)
{
    AUTO_JSON *entry =
        json_pack("{sI so}", "time_ms", (json_int_t)clock_date_ms(), key, utf8_string(text));
    AUTO_FREE char *line = json_dumps(entry, JSON_COMPACT);

    if (line)
        build_log.size += (uint64_t)MAX(dprintf(build_log.fd, "%s\n", line), 0);
}

static void note_progress(void *context, const char *line)
{
    (void)context;
    if (build_log.size >= LOG_SIZE_MAX)
        return;
    add_line("line", line);
    if (build_log.size >= LOG_SIZE_MAX)
        add_line("line", "[dayfly: the rest of the log is left out]");
}

/* An item tells the caller that the build has begun. */
static int begin(struct call *call, int file, uint64_t size_max)
{
    TRY(staging_write_context(call, file, size_max));
    TRY(build_log.fd = open_log(call, O_WRONLY | O_CREAT | O_EXCL));
    flock(build_log.fd, LOCK_EX);
    return call_send_item(call, json_object());
}

int call_start_build(struct call *call)
{
    call->request.build.options.progress = note_progress;

    int result = own_templates_build(call, begin);
    struct error failure = *last_error();

    if (build_log.fd >= 0)
        add_line("error", result < 0 ? failure.message : "");
    *last_error() = failure;
    return result;
}

/* Sends the lines as items. The result has "error" once the build has ended. */
int call_read_build(struct call *call)
{
    const struct request *request = &call->request;
    AUTO_CLOSE int fd = open_log(call, O_RDONLY);
    AUTO(blob_free) struct blob text = {0};
    const char *last = "";

    TRY(fd);

    bool has_ended = flock(fd, LOCK_SH | LOCK_NB) == 0;
    TRY(file_read_fd(fd, LOG_SIZE_MAX + MIB, &text, last_error()));

    char *rest = (char *)text.data;
    for (uint64_t number = 0; strchr(rest, '\n'); number++) {
        last = strsep(&rest, "\n");
        if (number < request->build.first_line ||
            number - request->build.first_line >= request->listing.limit)
            continue;

        AUTO_JSON *entry = json_parse(last, strlen(last), last_error());
        TRY(json_get_string(entry, "line") ? call_send_item(call, json_incref(entry)) : 0);
    }

    AUTO_JSON *end = json_parse(last, strlen(last), last_error());
    call->result = json_pack("{ss*}", "error",
                             json_get_string(end, "error")
                                 ?: has_ended ? "the build was cut off"
                                              : NULL);
    return 0;
}

#include "store/ended.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/socket.h"
#include "base/text.h"
#include "store/registry.h"

/* The segment that is being written. The others are named by a timestamp, and so sort before it. */
#define LATEST "latest"
/* A segment is removed whole, so it must span only a small part of the retention period. */
#define SEGMENT_SECONDS 3600
#define SEGMENT_READ_MAX (ENDED_SEGMENT_SIZE + 2 * RECORD_SIZE_MAX)

_Static_assert(ENDED_SEGMENTS_MAX <= SOCKET_FDS_MAX, "a reader holds them all in one list");

static bool has_expired(int64_t seconds)
{
    return seconds < (int64_t)clock_date() - ENDED_KEPT_SECONDS;
}

/* Removes the segments that are too old or too many, and opens the others if `kept` is given. */
static int prune(int store, int most, struct fd_list *kept, struct error *err)
{
    AUTO(home_listing_free) struct home_listing listing = {0};
    struct stat info;

    TRY(home_list(&listing, store, "ended sandboxes", err));
    for (int i = 0; i < listing.count; i++) {
        const char *name = listing.entries[i]->d_name;

        if (fstatat(store, name, &info, 0) < 0)
            continue;
        if (listing.count - i > most || has_expired(info.st_mtime))
            unlinkat(store, name, 0);
        else if (kept && (kept->fds[kept->count++] = openat(store, name, O_RDONLY | O_CLOEXEC)) < 0)
            return error_errno(err, "cannot read the ended sandboxes");
    }
    return 0;
}

static void rotate(int store, int64_t now_ns)
{
    struct stat info;
    char name[32];

    if (fstatat(store, LATEST, &info, 0) < 0 ||
        ((uint64_t)info.st_size < ENDED_SEGMENT_SIZE &&
         info.st_mtime / SEGMENT_SECONDS == now_ns / NS_PER_SECOND / SEGMENT_SECONDS))
        return;
    text_format(name, sizeof name, "%020" PRId64, now_ns);
    renameat(store, LATEST, store, name);
    prune(store, ENDED_SEGMENTS_MAX - 1, NULL, &(struct error){0});
}

/* Fills the end of `text` with the end of a log, and returns how many bytes that is. */
static size_t read_tail(int folder, const char *name, char *text, size_t room)
{
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    uint64_t length;

    if (fd < 0 || file_size(fd, &length, &(struct error){0}) < 0)
        return 0;

    size_t size = MIN(length, room);
    return io_pread(fd, text + room - size, size, length - size) < 0 ? 0 : size;
}

/* The guest controls these bytes, so unprintable characters are replaced in each line. */
struct console_tail ended_read_console(int folder)
{
    struct console_tail tail = {0};
    char raw[RECORD_CONSOLE_MAX], *text = tail.text;
    size_t size = read_tail(folder, ENTRY_LOG, raw, sizeof raw);
    size_t length = 0, line = 0;

    size += read_tail(folder, ENTRY_OLD_LOG, raw, sizeof raw - size);
    for (const char *at = raw + sizeof raw - size; at < raw + sizeof raw; at++) {
        if (*at == '\n') {
            text_make_printable(text + line, length - line);
            line = length + 1;
        }
        if (*at != '\r')
            text[length++] = *at;
    }
    text_make_printable(text + line, length - line);
    return tail;
}

/* Each record starts with a newline, in case a full disk has truncated the previous one. */
void ended_add(struct record record, const char *console)
{
    AUTO_CLOSE int store = home_open(HOME_ENDED, &(struct error){0});

    if (store < 0 || TEMP_FAILURE_RETRY(flock(store, LOCK_EX)) < 0)
        return;

    int64_t now = clock_ns(CLOCK_REALTIME);
    record.state = "ended";
    record.ttl_left_ms = 0;
    record.serial = (uint64_t)now;
    record.console = console;
    rotate(store, now);

    AUTO_JSON *document = json_write_fields(record_fields, &record);
    AUTO_FREE char *line = json_dumps(document, JSON_COMPACT);
    AUTO_CLOSE int fd = openat(store, LATEST, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (line && fd >= 0)
        dprintf(fd, "\n%s", line);
}

struct search {
    int64_t after;
    char prefix[SANDBOX_ID_LENGTH + 2];
    ended_record_fn *visit;
    void *context;
};

/* True if the line shows, without being parsed, that its serial is not above `after`. A label of
 * that name has a string for its value, so it cannot pass for the serial. */
static bool is_old(const char *line, int64_t after)
{
    static const char key[] = "\"serial\":";
    const char *found = strstr(line, key);
    long long serial = found ? strtoll(found + strlen(key), NULL, 10) : 0;

    return serial > 0 && serial <= after;
}

static int visit_line(const struct search *search, const char *line, struct error *err)
{
    AUTO(record_free) struct record record = {0};

    /* The first two tests rule out most lines without parsing them. */
    if (!strstr(line, search->prefix) || is_old(line, search->after) ||
        !record_parse(&record, line, strlen(line)) || !text_after(record.id, search->prefix) ||
        (int64_t)record.serial <= search->after ||
        has_expired((int64_t)record.serial / NS_PER_SECOND))
        return 0;
    return search->visit(search->context, &record, err);
}

/* A file's mtime comes from a coarser clock than a serial and can lag behind it, so the comparison
 * allows one second. */
static int visit_segment(const struct search *search, int fd, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};
    struct stat info;

    if (fstat(fd, &info) == 0 && info.st_mtime + 1 < search->after / NS_PER_SECOND)
        return 0;
    TRY(file_read_fd(fd, SEGMENT_READ_MAX, &text, err));
    for (size_t at = 0; at < text.size; at++)
        text.data[at] = text.data[at] == '\n' ? '\0' : text.data[at];
    for (size_t at = 0; at < text.size; at += strlen((char *)text.data + at) + 1)
        TRY(visit_line(search, (char *)text.data + at, err));
    return 0;
}

/* The lock keeps a rotation from hiding a segment. It is released before the caller reads the
 * segments. */
static int open_segments(struct fd_list *segments, struct error *err)
{
    AUTO_CLOSE int store = home_find(HOME_ENDED);

    if (store < 0 && errno == ENOENT)
        return 0;
    if (store < 0 || TEMP_FAILURE_RETRY(flock(store, LOCK_EX)) < 0)
        return error_errno(err, "cannot read the ended sandboxes");
    return prune(store, ENDED_SEGMENTS_MAX, segments, err);
}

int ended_visit(uint64_t after, const char *prefix, ended_record_fn *visit, void *context,
                struct error *err)
{
    AUTO(fd_list_close) struct fd_list segments = {0};
    struct search search = {(int64_t)MIN(after, INT64_MAX), "", visit, context};

    text_copy(search.prefix, sizeof search.prefix, prefix);
    for (char *letter = search.prefix; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    TRY(open_segments(&segments, err));
    for (size_t i = 0; i < segments.count; i++)
        TRY(visit_segment(&search, segments.fds[i], err));
    return 0;
}

static int keep_only_match(void *context, const struct record *record, struct error *err)
{
    struct record *found = context;

    if (found->id && strcmp(found->id, record->id) != 0)
        return error_set(err, EINVAL, "several ended sandboxes have an id that starts so");
    record_free(found);
    *found = *record;
    json_incref(found->document);
    return 0;
}

int ended_find(struct record *record, const char *prefix, struct error *err)
{
    TRY(prefix[0] ? ended_visit(0, prefix, keep_only_match, record, err) : 0);
    if (!record->id)
        return error_set(err, ENOENT, "no sandbox \"%.64s\" has ended in the last day", prefix);
    return 0;
}

void ended_explain(const char *prefix, struct error *err)
{
    AUTO(record_free) struct record record = {0};

    if (ended_find(&record, prefix, &(struct error){0}) < 0 || !record.cause)
        return;
    text_append(err->message, sizeof err->message, "; it has ended: %s", record.cause);
    error_record_hint(err, "\"dayfly ls --ended\" and \"dayfly logs\" show what is known of it");
}

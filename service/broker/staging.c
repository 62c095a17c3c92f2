#include "service/broker/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <tar.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/io.h"
#include "base/text.h"
#include "service/broker/own_templates.h"
#include "service/broker/quota.h"
#include "store/home.h"

#define FOLDER "staging"
#define PART_SECONDS 3600
#define LOG_SECONDS 86400
#define LOGS_MAX 16
/* Each part counts for at least this much, which limits their number too. */
#define PART_SIZE_MIN MIB
/* Uploads run side by side, so each measures the directory again after this many bytes. */
#define MEASURE_EVERY (16 * MIB)
#define PART_NAME_MAX 80
#define TAR_BLOCK 512

/* Removes what has expired, and the oldest log if there are too many. Returns the size of the parts
 * that are left. */
static uint64_t prune(int folder)
{
    AUTO(folder_close) DIR *listing = folder_list(folder, ".");
    uint64_t total = 0, logs = 0;
    time_t oldest_time = 0;
    char oldest[NAME_MAX + 1];
    struct stat info;

    for (const char *name; listing && (name = folder_next(listing));) {
        bool is_log = strcmp(strrchr(name, '.') ?: "", STAGED_LOG_SUFFIX) == 0;

        if (fstatat(folder, name, &info, 0) < 0)
            continue;
        if ((uint64_t)info.st_mtime + (is_log ? LOG_SECONDS : PART_SECONDS) < clock_date()) {
            unlinkat(folder, name, 0);
        } else if (!is_log) {
            total += MAX((uint64_t)info.st_size, PART_SIZE_MIN);
        } else if (logs++ == 0 || info.st_mtime < oldest_time) {
            oldest_time = info.st_mtime;
            text_copy(oldest, sizeof oldest, name);
        }
    }
    if (logs > LOGS_MAX)
        unlinkat(folder, oldest, 0);
    return total;
}

void staging_sweep(void)
{
    AUTO_CLOSE int service = home_find(HOME_SERVICE);
    AUTO(folder_close) DIR *keys = folder_list(service, FOLDER);

    for (const char *id; keys && (id = folder_next(keys));) {
        AUTO_CLOSE int folder = folder_open(dirfd(keys), id);

        prune(folder);
    }
}

int staging_open(const struct call *call)
{
    AUTO_CLOSE int service = home_open(HOME_SERVICE, last_error());
    char path[sizeof FOLDER + sizeof call->key.id];

    TRY(service);
    text_format(path, sizeof path, FOLDER "/%s", call->key.id);
    return folder_make(service, path, 0700, last_error());
}

struct part_file {
    char name[HOME_NAME_MAX + PART_NAME_MAX + 8];
};

static int name_part(struct part_file *file, const char *template, const char *part)
{
    if (!text_is_name(template, HOME_NAME_MAX, "._-") || !text_is_name(part, PART_NAME_MAX, ""))
        return error_set(last_error(), EINVAL,
                         "the template's name or the files' hash is not valid");
    text_format(file->name, sizeof file->name, "%s.%s.tar", part, template);
    return 0;
}

static int receive_part(struct call *call, int folder, int file, uint64_t size_max)
{
    struct upload upload = {&call->link};
    const void *data;
    int64_t size;

    for (uint64_t due = 0; (size = upload_next_piece(&upload, &data)) > 0;) {
        if (io_write(file, data, (size_t)size) < 0)
            return error_errno(last_error(), "cannot store the files");
        if ((uint64_t)upload.size < due)
            continue;
        if (prune(folder) > size_max)
            return own_templates_refuse_context(size_max);
        due += MEASURE_EVERY;
    }
    if (size < 0)
        return error_set(last_error(), ECANCELED, "the upload broke off");
    return prune(folder) > size_max ? own_templates_refuse_context(size_max) : 0;
}

/* The subject of an upload's token is "EXPIRY/TEMPLATE/PART". */
static int read_subject(const struct call *call, struct part_file *file)
{
    char subject[KIB], *rest = subject;
    uint64_t expiry;

    text_copy(subject, sizeof subject, call->shown);
    if (!text_to_number(strsep(&rest, "/"), INT64_MAX, &expiry) || expiry < clock_date())
        return error_set(last_error(), FAULT_UNAUTHORIZED, "the URL for the upload has expired");

    const char *template = strsep(&rest, "/");
    return name_part(file, template ?: "", rest ?: "");
}

int call_stage_part(struct call *call)
{
    uint64_t quota = call->key.storage_bytes_max, used;
    struct part_file file;

    TRY(read_subject(call, &file));
    TRY(quota_count_storage(call, false, &used));

    AUTO_CLOSE int folder = staging_open(call);
    TRY(folder);

    AUTO(draft_close) struct draft draft = DRAFT_INIT;
    TRY(draft_open(&draft, folder, file.name, last_error()));
    TRY(receive_part(call, folder, draft.fd, MIN(quota - MIN(used, quota), CONTEXT_SIZE_MAX)));
    return draft_publish(&draft, last_error());
}

/* Writes a member's header at the next whole block. The padding before it is a hole. */
static int begin_member(int file, const char *name, uint64_t size)
{
    struct {
        char name[100], mode[8], owners[16], size[12], time[12], sum[8], type, link[100], magic[8];
        char rest[TAR_BLOCK - 265];
    } header = {.mode = "0000644", .time = "0", .type = REGTYPE, .magic = TMAGIC "\0" TVERSION};
    unsigned sum = ' ' * sizeof header.sum;

    text_copy(header.name, sizeof header.name, name);
    text_format(header.size, sizeof header.size, "%011" PRIo64, size);
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const uint8_t *)&header)[i];
    text_format(header.sum, sizeof header.sum, "%07o", sum);
    TRY(lseek(file, ALIGN_UP(lseek(file, 0, SEEK_CUR), TAR_BLOCK), SEEK_SET));
    return io_write(file, &header, sizeof header);
}

static int add_part(int file, int folder, const char *template, const char *part, uint64_t *room)
{
    struct part_file stored;
    char name[PART_NAME_MAX + 8];
    uint64_t size;

    TRY(name_part(&stored, template, part));

    AUTO_CLOSE int source = openat(folder, stored.name, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return error_set(last_error(), EINVAL,
                         "the files with the hash %s have not been uploaded to this node", part);
    TRY(file_size(source, &size, last_error()));
    if (size > *room)
        return error_set(last_error(), FAULT_QUOTA, "this key has no room for the build's files");
    *room -= size;
    unlinkat(folder, stored.name, 0);
    text_format(name, sizeof name, "%s.tar", part);

    ssize_t count = begin_member(file, name, size) < 0 ? -1 : 1;
    while (count > 0)
        count = sendfile(file, source, NULL, GIB);
    return count < 0 ? error_errno(last_error(), "cannot store the context") : 0;
}

int staging_write_context(struct call *call, int file, uint64_t size_max)
{
    const struct request *request = &call->request;
    AUTO_CLOSE int folder = staging_open(call);
    size_t index;
    json_t *part;

    TRY(folder);
    prune(folder);
    json_array_foreach (request->build.parts, index, part)
        TRY(add_part(file, folder, request->name, json_string_value(part), &size_max));
    if (begin_member(file, "Dockerfile", strlen(request->recipe)) < 0 ||
        io_write(file, request->recipe, strlen(request->recipe)) < 0 ||
        ftruncate(file, ALIGN_UP(lseek(file, 0, SEEK_CUR), TAR_BLOCK) + 2L * TAR_BLOCK) < 0)
        return error_errno(last_error(), "cannot store the context");
    return 0;
}

/* Reading, removing and renaming a guest's files. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "guest/tree.h"
#include "sandbox/guest_request.h"

#define STATUS_FILE "/proc/thread-self/status"
#define UMASK_FIELD "\nUmask:"

static int note_capacity(void *capacity, const struct dayfly_info *info)
{
    *(uint64_t *)capacity = (info->disk_mib + info->memory_mib) * MIB;
    return 0;
}

/* Refuses a symbolic link. An earlier copy may have created it, in which case the guest chose its
 * target. */
static int check_destination(const char *path, struct error *err)
{
    struct stat info;

    if (!path)
        return error_set(err, EINVAL, "the host's path is missing");
    if (lstat(path, &info) < 0 || !S_ISLNK(info.st_mode))
        return 0;
    error_record(err, ELOOP, "cannot write %s: it is a symbolic link", path);
    return error_hint(err, "name its target, or end it with a slash to copy into that directory");
}

/* Reads the umask from /proc. umask() would have to change it, which the caller's other threads
 * would see. */
static int read_umask(mode_t *mask, struct error *err)
{
    AUTO(blob_free) struct blob status = {0};

    TRY(file_read(AT_FDCWD, STATUS_FILE, MIB, &status, err));

    const char *field = strstr((const char *)status.data, UMASK_FIELD);
    if (!field)
        return error_set(err, ENOSYS, STATUS_FILE " does not give the umask");
    *mask = (mode_t)strtoul(field + strlen(UMASK_FIELD), NULL, 8);
    return 0;
}

static void report_link(void *progress, const char *path, const char *target)
{
    progress_say(progress, "left out a link that could lead out of the copy: %s -> %s", path,
                 target);
}

int dayfly_copy_out_with(dayfly_sandbox *sandbox, const char *guest_path, const char *host_path,
                         const struct dayfly_copy_options *options)
{
    REQUEST(request, sandbox);
    struct dayfly_copy_options known;
    char name[NAME_MAX + 1];
    uint64_t capacity;

    TRY(api_read_options(&known, sizeof known, options, request.err));
    TRY(api_check_flags(known.flags, DAYFLY_COPY_ALL_LINKS, request.err));

    struct progress progress = {known.progress, known.context};
    struct tree_guard guard = {
        .leave_out = known.flags & DAYFLY_COPY_ALL_LINKS ? NULL : report_link,
        .context = &progress,
    };
    TRY(read_umask(&guard.umask, request.err));
    TRY(check_destination(host_path, request.err));
    TRY(dayfly_inspect(sandbox, note_capacity, &capacity));
    if (guest_request_start(&request, FRAME_GET, guest_path) < 0)
        return guest_request_finish(&request, -1);
    tree_name(guest_path, name);
    return guest_request_finish(&request, tree_receive_guarded(&request.channel, host_path, name,
                                                               capacity, &guard, request.err));
}

int dayfly_copy_out(dayfly_sandbox *sandbox, const char *guest_path, const char *host_path)
{
    return dayfly_copy_out_with(sandbox, guest_path, host_path, NULL);
}

static int receive_data(struct guest_request *request, const char *path, uint64_t capacity,
                        dayfly_data_fn *take, void *context)
{
    struct frame frame;

    for (uint64_t taken = 0; taken <= capacity; taken += frame.size) {
        TRY(channel_receive(&request->channel, &frame, request->err));
        if (frame.type == FRAME_END)
            return 0;
        if (frame.type != FRAME_DATA || frame.size == 0)
            return frame_refuse(&frame, request->err);
        TRY(api_check_callback(take(context, frame.data, frame.size), request->err));
    }
    return error_set(request->err, EFBIG, "%s is larger than the sandbox could hold", path);
}

static int receive_file(struct guest_request *request, const char *path, dayfly_size_fn *note_size,
                        dayfly_data_fn *take, void *context)
{
    struct entry entry;
    struct frame frame;
    uint64_t capacity;

    TRY(dayfly_inspect(request->sandbox, note_capacity, &capacity));
    TRY(guest_request_start(request, FRAME_GET, path));
    TRY(channel_receive(&request->channel, &frame, request->err));
    if (!entry_read(&frame, &entry, request->err))
        return -1;
    if (!S_ISREG(entry.mode))
        return error_set(request->err, EISDIR, "cannot read %s: it is a directory", path);
    if (note_size)
        TRY(api_check_callback(note_size(context, entry.size), request->err));
    return receive_data(request, path, capacity, take, context);
}

int dayfly_read_sized_file(dayfly_sandbox *sandbox, const char *path, dayfly_size_fn *note_size,
                           dayfly_data_fn *take, void *context)
{
    REQUEST(request, sandbox);

    return guest_request_finish(&request, receive_file(&request, path, note_size, take, context));
}

int dayfly_read_file(dayfly_sandbox *sandbox, const char *path, dayfly_data_fn *take, void *context)
{
    return dayfly_read_sized_file(sandbox, path, NULL, take, context);
}

int dayfly_read_archive(dayfly_sandbox *sandbox, const char *path, dayfly_data_fn *take,
                        void *context)
{
    REQUEST(request, sandbox, "copying a tree as an archive");
    uint64_t capacity;

    TRY(dayfly_inspect(sandbox, note_capacity, &capacity));
    if (guest_request_start(&request, FRAME_GET_ARCHIVE, path) < 0)
        return guest_request_fail(&request);
    return guest_request_finish(&request, receive_data(&request, path, capacity, take, context));
}

static int receive_home(struct guest_request *request, const char *user, dayfly_text_fn *report,
                        void *context)
{
    struct frame frame;

    TRY(guest_request_send(request, FRAME_HOME, user, strlen(user)));
    TRY(channel_expect(&request->channel, FRAME_DATA, &frame, request->err));

    const char *home = frame_text(&frame, PATH_MAX - 1, request->err);
    return home ? api_check_callback(report(context, home), request->err) : -1;
}

int dayfly_find_home(dayfly_sandbox *sandbox, const char *user, dayfly_text_fn *report,
                     void *context)
{
    REQUEST(request, sandbox, "finding a home directory");

    if (user && strlen(user) >= LOGIN_NAME_MAX)
        return error_set(request.err, EINVAL, "the user's name is too long");
    return guest_request_finish(&request, receive_home(&request, user ?: "", report, context));
}

int dayfly_rename(dayfly_sandbox *sandbox, const char *from, const char *to)
{
    REQUEST(request, sandbox, "renaming");
    char strings[2 * PATH_MAX];

    TRY(guest_request_check_path(from, request.err));
    TRY(guest_request_check_path(to, request.err));

    size_t size = (size_t)(stpcpy(stpcpy(strings, from) + 1, to) + 1 - strings);
    return guest_request_finish(&request,
                                guest_request_send(&request, FRAME_RENAME, strings, size));
}

int dayfly_remove(dayfly_sandbox *sandbox, const char *path, uint64_t flags)
{
    REQUEST(request, sandbox);

    TRY(api_check_flags(flags, DAYFLY_REMOVE_RECURSIVE, request.err));

    int result = guest_request_start(&request, flags ? FRAME_REMOVE_TREE : FRAME_REMOVE, path);
    if (flags)
        request.channel.timeout_ms = AGENT_LONG_TIMEOUT_MS;
    return guest_request_finish(&request, result);
}

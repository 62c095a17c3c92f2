#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "guest/tree.h"
#include "sandbox/file_request.h"
#include "sandbox/old_agent.h"

#define NEW_FILE_MODE 0644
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
    if (file_request_start(&request, FRAME_GET, guest_path) < 0)
        return file_request_finish(&request, -1);
    tree_name(guest_path, name);
    return file_request_finish(&request, tree_receive_guarded(&request.channel, host_path, name,
                                                              capacity, &guard, request.err));
}

int dayfly_copy_out(dayfly_sandbox *sandbox, const char *guest_path, const char *host_path)
{
    return dayfly_copy_out_with(sandbox, guest_path, host_path, NULL);
}

/* The source of a write into the guest: a path on the host, or else the contents in `options`. */
struct upload {
    dayfly_sandbox *sandbox;
    const char *host_path;
    struct dayfly_write_options options;
};

static int send_data(struct file_request *request, const void *data, size_t size)
{
    for (size_t done = 0; done < size; done += FRAME_MAX)
        TRY(channel_send(&request->channel, FRAME_DATA, (const char *)data + done,
                         MIN(size - done, FRAME_MAX), NULL, 0, request->err));
    return 0;
}

static int send_upload(struct file_request *request, const struct upload *upload, uint32_t mode)
{
    const struct dayfly_write_options *options = &upload->options;
    struct stat info = {.st_mode = S_IFREG | (mode & ACCESSPERMS),
                        .st_mtim = clock_timespec(clock_ns(CLOCK_REALTIME))};
    const void *data;
    int64_t size = 0;

    if (upload->host_path)
        return tree_send(&request->channel, upload->host_path, request->err);

    /* If the path is a directory, the name "." makes the write fail. */
    TRY(entry_send(&request->channel, ".", &info, request->err));
    TRY(send_data(request, options->data, options->data_size));
    while (options->next && (size = options->next(options->context, &data)) > 0)
        TRY(send_data(request, data, (size_t)size));
    TRY(api_check_callback(size < 0, request->err));
    return channel_send_empty(&request->channel, FRAME_END, request->err);
}

static int put_upload(void *context, const char *path, uint32_t mode)
{
    const struct upload *upload = context;
    REQUEST(request, upload->sandbox);
    int result = file_request_start(&request, FRAME_PUT, path);

    return file_request_finish(&request, result < 0 ? -1 : send_upload(&request, upload, mode));
}

static int upload_to_old_agent(struct upload *upload, const char *path, uint32_t mode,
                               bool keeps_mode)
{
    char name[NAME_MAX + 1] = ".";
    struct old_write write = {upload->sandbox, path, name, mode, keeps_mode, put_upload, upload};
    struct stat info;

    if (upload->options.user)
        return old_agent_refuse("giving a file to a user");
    if (!upload->host_path)
        return old_agent_write_file(&write);
    if (stat(upload->host_path, &info) < 0)
        return error_errno(last_error(), "cannot read %s", upload->host_path);
    tree_name(upload->host_path, name);
    write.mode = info.st_mode & ACCESSPERMS;
    return S_ISDIR(info.st_mode) ? old_agent_write_tree(&write) : old_agent_write_file(&write);
}

static int request_write(struct file_request *request, const char *path, const char *user,
                         bool keeps_mode)
{
    struct write header = {keeps_mode ? WRITE_KEEP_MODE : 0};
    char strings[LOGIN_NAME_MAX + PATH_MAX];
    struct frame answer;

    TRY(file_request_check_path(path, request->err));
    if (user && (!user[0] || strlen(user) >= LOGIN_NAME_MAX))
        return error_set(request->err, EINVAL, "the user's name is empty or too long");

    char *end = stpcpy(stpcpy(strings, user ?: "") + 1, path) + 1;
    TRY(agent_connect(request->sandbox, &request->channel, FULL_DISK_FAIL, request->err));
    TRY(channel_send(&request->channel, FRAME_WRITE, &header, sizeof header, strings,
                     (size_t)(end - strings), request->err));
    return channel_expect(&request->channel, FRAME_DONE, &answer, request->err);
}

static int write_upload(struct upload *upload, const char *path)
{
    REQUEST(request, upload->sandbox);
    bool has_mode = upload->options.flags & DAYFLY_WRITE_MODE;
    bool keeps_mode = !has_mode && !upload->host_path;
    uint32_t mode = has_mode ? upload->options.mode & ACCESSPERMS : NEW_FILE_MODE;

    if (request_write(&request, path, upload->options.user, keeps_mode) == 0)
        return file_request_finish(&request, send_upload(&request, upload, mode));
    return request.err->code == ENOTSUP ? upload_to_old_agent(upload, path, mode, keeps_mode)
                                        : file_request_finish(&request, -1);
}

int dayfly_copy_in(dayfly_sandbox *sandbox, const char *host_path, const char *guest_path)
{
    if (!host_path)
        return error_set(last_error(), EINVAL, "the host's path is missing");
    return write_upload(&(struct upload){sandbox, host_path}, guest_path);
}

int dayfly_write(dayfly_sandbox *sandbox, const char *path,
                 const struct dayfly_write_options *options)
{
    struct upload upload = {sandbox};
    const struct dayfly_write_options *known = &upload.options;
    struct error *err = last_error();

    TRY(api_read_options(&upload.options, sizeof upload.options, options, err));
    TRY(api_check_flags(known->flags, DAYFLY_WRITE_MODE, err));
    if (known->mode && !(known->flags & DAYFLY_WRITE_MODE))
        return error_set(err, EINVAL, "a mode needs the flag DAYFLY_WRITE_MODE");
    if (known->data_size > 0 && (!known->data || known->next))
        return error_set(err, EINVAL, "the contents must come from either `data` or `next`");
    return write_upload(&upload, path);
}

int dayfly_write_stream(dayfly_sandbox *sandbox, const char *path, dayfly_source_fn *next,
                        void *context, uint32_t mode)
{
    struct dayfly_write_options options = {sizeof options, DAYFLY_WRITE_MODE, .next = next,
                                           .context = context, .mode = mode};

    return dayfly_write(sandbox, path, &options);
}

int dayfly_write_file(dayfly_sandbox *sandbox, const char *path, const void *data, size_t size,
                      uint32_t mode)
{
    struct dayfly_write_options options = {sizeof options, DAYFLY_WRITE_MODE, data, size,
                                           .mode = mode};

    return dayfly_write(sandbox, path, &options);
}

static int receive_file(struct file_request *request, const char *path, dayfly_size_fn *note_size,
                        dayfly_data_fn *take, void *context)
{
    struct entry entry;
    struct frame frame;
    uint64_t capacity;

    TRY(dayfly_inspect(request->sandbox, note_capacity, &capacity));
    TRY(file_request_start(request, FRAME_GET, path));
    TRY(channel_receive(&request->channel, &frame, request->err));
    if (!entry_read(&frame, &entry, request->err))
        return -1;
    if (!S_ISREG(entry.mode))
        return error_set(request->err, EISDIR, "cannot read %s: it is a directory", path);
    if (note_size)
        TRY(api_check_callback(note_size(context, entry.size), request->err));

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

int dayfly_read_sized_file(dayfly_sandbox *sandbox, const char *path, dayfly_size_fn *note_size,
                           dayfly_data_fn *take, void *context)
{
    REQUEST(request, sandbox);

    return file_request_finish(&request, receive_file(&request, path, note_size, take, context));
}

int dayfly_read_file(dayfly_sandbox *sandbox, const char *path, dayfly_data_fn *take, void *context)
{
    return dayfly_read_sized_file(sandbox, path, NULL, take, context);
}

int dayfly_remove(dayfly_sandbox *sandbox, const char *path, uint64_t flags)
{
    REQUEST(request, sandbox);

    TRY(api_check_flags(flags, DAYFLY_REMOVE_RECURSIVE, request.err));

    int result = file_request_start(&request, flags ? FRAME_REMOVE_TREE : FRAME_REMOVE, path);
    if (flags)
        request.channel.timeout_ms = AGENT_LONG_TIMEOUT_MS;
    return file_request_finish(&request, result);
}

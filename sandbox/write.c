/* Writing files, trees and directories into a guest. */
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "guest/tree.h"
#include "sandbox/guest_request.h"
#include "sandbox/old_agent.h"

#define NEW_FILE_MODE 0644
#define NEW_FOLDER_MODE 0755

/* The source of a write into the guest: a path on the host, an empty directory, or else the
 * contents in `options`. */
struct upload {
    dayfly_sandbox *sandbox;
    const char *host_path;
    struct dayfly_write_options options;
    bool is_directory;
};

static int send_upload(struct guest_request *request, const struct upload *upload, uint32_t mode)
{
    const struct dayfly_write_options *options = &upload->options;
    struct stat info = {.st_mode = upload->is_directory ? S_IFDIR | NEW_FOLDER_MODE
                                                        : S_IFREG | (mode & ACCESSPERMS),
                        .st_mtim = clock_timespec(clock_ns(CLOCK_REALTIME))};

    if (upload->host_path)
        return tree_send(&request->channel, upload->host_path, request->err);

    /* If the path is a directory, the name "." makes the write of a file fail. */
    if (!(options->flags & DAYFLY_WRITE_ARCHIVE))
        TRY(entry_send(&request->channel, options->name ?: ".", &info, request->err));
    TRY(guest_request_send_data(request, FRAME_DATA, options->data, options->data_size));
    TRY(guest_request_stream(request, FRAME_DATA, options->next, options->context));
    return channel_send_empty(&request->channel, FRAME_END, request->err);
}

static int put_upload(void *context, const char *path, uint32_t mode)
{
    const struct upload *upload = context;
    REQUEST(request, upload->sandbox);
    int result = guest_request_start(&request, FRAME_PUT, path);

    return guest_request_finish(&request, result < 0 ? -1 : send_upload(&request, upload, mode));
}

static int upload_to_old_agent(struct upload *upload, const char *path, uint32_t mode,
                               bool keeps_mode)
{
    char name[NAME_MAX + 1];
    struct old_write write = {upload->sandbox, path, name, mode, keeps_mode, put_upload, upload};
    struct stat info;

    if (upload->options.user)
        return old_agent_refuse("giving a file to a user");
    for (const char *const *one = upload->options.attributes; one && *one; one++) {
        if (strchr(*one, '='))
            return old_agent_refuse("setting a file's attributes");
    }
    if (upload->options.flags & DAYFLY_WRITE_ARCHIVE)
        return old_agent_refuse("copying a tree as an archive");
    if (upload->is_directory)
        return put_upload(upload, path, mode);
    text_copy(name, sizeof name, upload->options.name ?: ".");
    if (!upload->host_path)
        return old_agent_write_file(&write);
    if (stat(upload->host_path, &info) < 0)
        return error_errno(last_error(), "cannot read %s", upload->host_path);
    tree_name(upload->host_path, name);
    write.mode = info.st_mode & ACCESSPERMS;
    return S_ISDIR(info.st_mode) ? old_agent_write_tree(&write) : old_agent_write_file(&write);
}

static int check_attributes(const char *const *attributes, struct error *err)
{
    for (size_t count = 0, size = 0; attributes && attributes[count]; count++) {
        if (count == ATTRIBUTES_MAX ||
            (size += strlen(attributes[count]) + 1) > ATTRIBUTES_SIZE_MAX)
            return error_set(err, E2BIG, "a file takes at most %d attributes, of %d KiB in all",
                             ATTRIBUTES_MAX, (int)(ATTRIBUTES_SIZE_MAX / KIB));
    }
    return 0;
}

static int request_write(struct guest_request *request, const char *path,
                         const struct dayfly_write_options *options, bool keeps_mode)
{
    bool is_archive = options->flags & DAYFLY_WRITE_ARCHIVE;
    struct write header = {is_archive ? WRITE_ARCHIVE : keeps_mode ? WRITE_KEEP_MODE : 0};
    char payload[sizeof header + LOGIN_NAME_MAX + PATH_MAX + NAME_MAX + 1 + ATTRIBUTES_SIZE_MAX];
    const char *user = options->user, *name = options->name ?: ".";
    struct frame answer;

    TRY(guest_request_check_path(path, request->err));
    if (user && (!user[0] || strlen(user) >= LOGIN_NAME_MAX))
        return error_set(request->err, EINVAL, "the user's name is empty or too long");
    if (!name[0] || strlen(name) > NAME_MAX || strchr(name, '/') || strcmp(name, "..") == 0)
        return error_set(request->err, EINVAL, "\"%.64s\" is no plain name for a file", name);

    TRY(check_attributes(options->attributes, request->err));
    header.flags |= options->attributes ? WRITE_ATTRIBUTES : 0;

    char *end = stpcpy(stpcpy(mempcpy(payload, &header, sizeof header), user ?: "") + 1, path) + 1;
    end = is_archive || options->attributes ? stpcpy(end, name) + 1 : end;
    for (const char *const *one = options->attributes; one && *one; one++)
        end = stpcpy(end, *one) + 1;
    TRY(guest_request_send(request, FRAME_WRITE, payload, (size_t)(end - payload)));
    return channel_expect(&request->channel, FRAME_DONE, &answer, request->err);
}

static int write_upload(struct upload *upload, const char *path)
{
    REQUEST(request, upload->sandbox);
    bool has_mode = upload->options.flags & DAYFLY_WRITE_MODE;
    bool keeps_mode = !has_mode && !upload->host_path;
    uint32_t mode = has_mode ? upload->options.mode & ACCESSPERMS : NEW_FILE_MODE;

    if (request_write(&request, path, &upload->options, keeps_mode) == 0)
        return guest_request_finish(&request, send_upload(&request, upload, mode));
    return request.err->code == ENOTSUP ? upload_to_old_agent(upload, path, mode, keeps_mode)
                                        : guest_request_finish(&request, -1);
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
    TRY(api_check_flags(known->flags, DAYFLY_WRITE_MODE | DAYFLY_WRITE_ARCHIVE, err));
    if (known->flags & DAYFLY_WRITE_MODE && known->flags & DAYFLY_WRITE_ARCHIVE)
        return error_set(err, EINVAL, "the files of a tree have their own modes");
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

int dayfly_make_directory(dayfly_sandbox *sandbox, const char *path, const char *user)
{
    char inside[PATH_MAX + 1];

    TRY(guest_request_check_path(path, last_error()));
    text_format(inside, sizeof inside, "%s/", path);
    return write_upload(&(struct upload){sandbox, .options.user = user, .is_directory = true},
                        inside);
}

/* The calls about a guest's files. */
#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "service/broker/call.h"
#include "service/wire/utf8.h"

struct guest_path {
    char bytes[UTF8_ESCAPED_SIZE(PATH_MAX)];
};

static struct guest_path path_of(const struct call *call)
{
    struct guest_path path;

    text_copy(path.bytes, sizeof path.bytes, call->request.path);
    utf8_unescape(path.bytes);
    return path;
}

struct download {
    struct call *call;
    bool is_sized, has_grown;
    uint64_t left; /* how many of the announced bytes have not been sent */
};

/* Announces only large sizes, because files in /proc and /sys report small sizes that have nothing
 * to do with their contents. */
static int announce_size(void *context, uint64_t size)
{
    struct download *download = context;

    download->is_sized = size > LINK_DATA_MAX && size <= INT64_MAX;
    download->left = download->is_sized ? size : UINT64_MAX;
    if (!download->is_sized)
        return 0;
    return call_send_item(download->call, json_pack("{sI}", "size", (json_int_t)size));
}

static int send_piece(void *context, const void *data, size_t size)
{
    struct download *download = context;
    size_t wanted = MIN(size, download->left);

    TRY(call_send_data(download->call, data, wanted));
    download->left -= wanted;
    download->has_grown = wanted < size;
    return download->has_grown;
}

int call_read_file(struct call *call)
{
    struct download download = {call};

    if (dayfly_read_sized_file(call->sandbox, path_of(call).bytes, announce_size, send_piece,
                               &download) < 0)
        return download.has_grown ? 0 : -1;
    if (download.is_sized && download.left > 0)
        return error_set(last_error(), FAULT_CONFLICT, "%s shrank while it was read",
                         call->request.path);
    return 0;
}

int call_write_file(struct call *call)
{
    struct upload upload = {&call->link};

    struct dayfly_write_options options = {sizeof options, .next = upload_next_piece,
                                           .context = &upload, .user = call->request.user};
    if (call->request.mode) {
        options.flags = DAYFLY_WRITE_MODE;
        options.mode = strtoul(call->request.mode, NULL, 8);
        if (call->request.mode[strspn(call->request.mode, "01234567")] ||
            options.mode > ACCESSPERMS)
            return error_set(last_error(), EINVAL, "\"mode\" must be octal, from 000 to 777");
    }
    if (dayfly_write(call->sandbox, path_of(call).bytes, &options) < 0) {
        if (last_error()->code == ECANCELED)
            error_record(last_error(), ECANCELED,
                         "the upload broke off after %" JSON_INTEGER_FORMAT
                         " bytes, and %s is unchanged; send it again",
                         upload.size, call->request.path);
        return -1;
    }
    call->result = json_pack("{ss sI}", "path", call->request.path, "bytes", upload.size);
    return 0;
}

int call_remove_file(struct call *call)
{
    return dayfly_remove(call->sandbox, path_of(call).bytes,
                         call->request.recursive % 2 ? DAYFLY_REMOVE_RECURSIVE : 0);
}

static const char *name_type(uint32_t mode)
{
    static const char *const names[IFTODT(S_IFMT) + 1] = {
        [DT_REG] = "file",         [DT_DIR] = "directory", [DT_LNK] = "symlink",
        [DT_FIFO] = "fifo",        [DT_SOCK] = "socket",   [DT_CHR] = "character_device",
        [DT_BLK] = "block_device",
    };

    return names[IFTODT(mode)] ?: "unknown";
}

static json_t *describe(const struct dayfly_entry *entry)
{
    json_t *described =
        json_pack("{so ss sb sb sI so sI so*}", "name", utf8_escape(entry->name), "type",
                  name_type(entry->mode), "is_dir", S_ISDIR(entry->mode), "is_link",
                  S_ISLNK(entry->mode), "size", (json_int_t)MIN(entry->size, INT64_MAX), "mode",
                  json_sprintf("%04o", entry->mode & ALLPERMS), "mtime",
                  (json_int_t)(entry->modified_ns / NS_PER_SECOND), "link_target",
                  entry->link_target ? utf8_escape(entry->link_target) : NULL);

    if (entry->owner)
        json_object_update_new(described,
                               json_pack("{so sI sI}", "owner", utf8_string(entry->owner), "uid",
                                         (json_int_t)entry->uid, "gid", (json_int_t)entry->gid));
    return described;
}

static int keep_entry(void *call, const struct dayfly_entry *entry)
{
    return (((struct call *)call)->result = describe(entry)) == NULL;
}

static int send_entry(void *call, const struct dayfly_entry *entry)
{
    return call_send_item(call, describe(entry));
}

int call_stat(struct call *call)
{
    return dayfly_stat(call->sandbox, path_of(call).bytes, keep_entry, call);
}

int call_list_directory(struct call *call)
{
    return dayfly_list_directory(call->sandbox, path_of(call).bytes, send_entry, call);
}

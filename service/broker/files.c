/* The calls about a guest's files. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/utf8.h"
#include "service/broker/call.h"

struct guest_path {
    char bytes[UTF8_ESCAPED_SIZE(PATH_MAX)];
};

static struct guest_path unescaped(const char *text)
{
    struct guest_path path;

    text_copy(path.bytes, sizeof path.bytes, text);
    utf8_unescape(path.bytes);
    return path;
}

static struct guest_path path_of(const struct call *call)
{
    return unescaped(call->request.path);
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

int call_read_tree(struct call *call)
{
    return dayfly_read_archive(call->sandbox, path_of(call).bytes, call_send_data, call);
}

/* Writes the request's body. `aftermath` says what a broken upload leaves of the path. */
static int write_body(struct call *call, struct dayfly_write_options options, const char *aftermath)
{
    struct guest_path name = unescaped(call->request.second_path ?: ".");
    struct upload upload = {&call->link};

    options.next = upload_next_piece;
    options.context = &upload;
    options.user = call->request.user;
    options.name = name.bytes;
    if (dayfly_write(call->sandbox, path_of(call).bytes, &options) < 0) {
        if (last_error()->code == ECANCELED)
            error_record(last_error(), ECANCELED,
                         "the upload broke off after %" JSON_INTEGER_FORMAT
                         " bytes, and %s %s; send it again",
                         upload.size, call->request.path, aftermath);
        return -1;
    }
    call->result = json_pack("{ss sI}", "path", call->request.path, "bytes", upload.size);
    return 0;
}

int call_write_file(struct call *call)
{
    struct dayfly_write_options options = DAYFLY_OPTIONS(dayfly_write_options);

    options.attributes = call->request.attributes.changes;
    if (call->request.mode) {
        options.flags = DAYFLY_WRITE_MODE;
        options.mode = strtoul(call->request.mode, NULL, 8);
        if (call->request.mode[strspn(call->request.mode, "01234567")] ||
            options.mode > ACCESSPERMS)
            return error_set(last_error(), EINVAL, "\"mode\" must be octal, from 000 to 777");
    }
    return write_body(call, options, "is unchanged");
}

int call_write_tree(struct call *call)
{
    struct dayfly_write_options options = {sizeof options, DAYFLY_WRITE_ARCHIVE};

    return write_body(call, options, "may have some of the files");
}

int call_make_directory(struct call *call)
{
    return dayfly_make_directory(call->sandbox, path_of(call).bytes, call->request.user);
}

int call_rename(struct call *call)
{
    return dayfly_rename(call->sandbox, path_of(call).bytes,
                         unescaped(call->request.second_path).bytes);
}

int call_exists(struct call *call)
{
    int exists = dayfly_exists(call->sandbox, path_of(call).bytes);

    TRY(exists);
    call->result = json_pack("{sb}", "exists", exists);
    return 0;
}

static int keep_home(void *call, const char *home)
{
    return (((struct call *)call)->result = json_pack("{so}", "home", utf8_escape(home))) == NULL;
}

int call_find_home(struct call *call)
{
    return dayfly_find_home(call->sandbox, call->request.user, keep_home, call);
}

int call_remove_file(struct call *call)
{
    return dayfly_remove(call->sandbox, path_of(call).bytes,
                         call->request.recursive % 2 ? DAYFLY_REMOVE_RECURSIVE : 0);
}

/* Returns NULL if there are none. One whose name is not UTF-8 is left out. */
static json_t *describe_attributes(const char *const *attributes)
{
    json_t *described = *attributes ? json_object() : NULL;

    for (; *attributes; attributes++) {
        size_t length = strcspn(*attributes, "=");

        json_object_setn_new(described, *attributes, length, utf8_string(*attributes + length + 1));
    }
    return described;
}

static json_t *describe(const struct dayfly_entry *entry)
{
    json_t *described =
        json_pack("{so ss sb sb sI so sI so*}", "name", utf8_escape(entry->name), "type",
                  file_type_name(entry->mode), "is_dir", S_ISDIR(entry->mode), "is_link",
                  S_ISLNK(entry->mode), "size", (json_int_t)MIN(entry->size, INT64_MAX), "mode",
                  json_sprintf("%04o", entry->mode & ALLPERMS), "mtime",
                  (json_int_t)(entry->modified_ns / NS_PER_SECOND), "link_target",
                  entry->link_target ? utf8_escape(entry->link_target) : NULL);

    if (entry->owner)
        json_object_update_new(described,
                               json_pack("{so sI sI}", "owner", utf8_string(entry->owner), "uid",
                                         (json_int_t)entry->uid, "gid", (json_int_t)entry->gid));
    if (entry->group)
        json_object_update_new(
            described, json_pack("{so so* so*}", "group", utf8_string(entry->group), "link_end",
                                 entry->link_end ? utf8_escape(entry->link_end) : NULL,
                                 "attributes", describe_attributes(entry->attributes)));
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
    return (call->request.recursive % 2 ? dayfly_list_tree : dayfly_list_directory)(
        call->sandbox, path_of(call).bytes, send_entry, call);
}

static int send_change(void *call, const struct dayfly_change *change)
{
    return call_send_item(call, json_pack("{ss so sb ss*}", "kind", change->kind, "path",
                                          utf8_escape(change->path), "is_dir", change->is_directory,
                                          "detail", change->detail));
}

static uint64_t watch_flags_of(const struct call *call)
{
    return call->request.recursive % 2 ? DAYFLY_WATCH_RECURSIVE : 0;
}

int call_watch(struct call *call)
{
    TRY(call_end_with_caller(call));
    return dayfly_watch(call->sandbox, path_of(call).bytes, watch_flags_of(call), send_change,
                        call);
}

int call_open_watcher(struct call *call)
{
    int64_t id = dayfly_watcher_open(call->sandbox, path_of(call).bytes, watch_flags_of(call));

    TRY(id);
    call->result = json_pack("{sI}", "watcher", (json_int_t)id);
    return 0;
}

int call_read_watcher(struct call *call)
{
    return dayfly_watcher_read(call->sandbox, (int64_t)call->request.watcher, send_change, call);
}

int call_close_watcher(struct call *call)
{
    return dayfly_watcher_close(call->sandbox, (int64_t)call->request.watcher);
}

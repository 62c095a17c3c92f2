/* The calls about a guest's files. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "service/broker/call.h"
#include "service/wire/utf8.h"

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

    if (dayfly_read_sized_file(call->sandbox, call->request.path, announce_size, send_piece,
                               &download) < 0)
        return download.has_grown ? 0 : -1;
    if (download.is_sized && download.left > 0)
        return error_set(last_error(), FAULT_CONFLICT, "%s shrank while it was read",
                         call->request.path);
    return 0;
}

struct upload {
    struct link *link;
    json_int_t size;
};

static int64_t next_piece(void *context, const void **data)
{
    struct upload *upload = context;
    struct link *link = upload->link;

    TRY(link_receive(link, LINK_DATA_MAX, last_error()));
    *data = link->data;
    upload->size += (json_int_t)link->size;
    return link->kind == LINK_END                      ? 0
           : link->kind == LINK_DATA && link->size > 0 ? (int64_t)link->size
                                                       : -1;
}

int call_write_file(struct call *call)
{
    struct upload upload = {&call->link};

    struct dayfly_write_options options = {sizeof options, .next = next_piece, .context = &upload,
                                           .user = call->request.user};
    if (call->request.mode) {
        options.flags = DAYFLY_WRITE_MODE;
        options.mode = strtoul(call->request.mode, NULL, 8);
        if (call->request.mode[strspn(call->request.mode, "01234567")] ||
            options.mode > ACCESSPERMS)
            return error_set(last_error(), EINVAL, "\"mode\" must be octal, from 000 to 777");
    }
    if (dayfly_write(call->sandbox, call->request.path, &options) < 0) {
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
    return dayfly_remove(call->sandbox, call->request.path,
                         call->request.recursive % 2 ? DAYFLY_REMOVE_RECURSIVE : 0);
}

static json_t *describe(const struct dayfly_entry *entry)
{
    return json_pack("{so sb sb sI so sI}", "name", utf8_string(entry->name), "is_dir",
                     S_ISDIR(entry->mode), "is_link", S_ISLNK(entry->mode), "size",
                     (json_int_t)MIN(entry->size, INT64_MAX), "mode",
                     json_sprintf("%04o", entry->mode & ALLPERMS), "mtime",
                     (json_int_t)(entry->modified_ns / NS_PER_SECOND));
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
    return dayfly_stat(call->sandbox, call->request.path, keep_entry, call);
}

int call_list_directory(struct call *call)
{
    return dayfly_list_directory(call->sandbox, call->request.path, send_entry, call);
}

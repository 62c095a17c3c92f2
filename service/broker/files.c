/* The calls about a guest's files. Their parameters come from the query, as text. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "sandbox/files.h"
#include "service/broker/call.h"
#include "service/wire/utf8.h"

struct asked {
    const char *path, *mode, *user;
    unsigned recursive;
};

static int read_query(struct call *call, struct asked *asked)
{
    static const char *const truths[] = {"false", "true", "0", "1", NULL};
    static const struct field fields[] = {
        {"path", FIELD_STRING, offsetof(struct asked, path), true, 1, PATH_MAX - 1},
        {"mode", FIELD_STRING, offsetof(struct asked, mode), false, 3, 4},
        {"user", FIELD_STRING, offsetof(struct asked, user), false, 1, LOGIN_NAME_MAX - 1},
        {"recursive", FIELD_CHOICE, offsetof(struct asked, recursive), .choices = truths},
        {0},
    };

    *asked = (struct asked){0};
    return json_read_known(call->body, fields, asked, last_error());
}

struct download {
    struct call *call;
    bool is_sized, has_grown;
    uint64_t left; /* of the size */
};

/* The small sizes that /proc and /sys report say nothing about their files' bytes. */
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
    struct asked asked;

    TRY(read_query(call, &asked));
    if (files_read(call->sandbox, asked.path, announce_size, send_piece, &download) < 0)
        return download.has_grown ? 0 : -1;
    if (download.is_sized && download.left > 0)
        return error_set(last_error(), FAULT_CONFLICT, "%s shrank while it was read", asked.path);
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
    struct asked asked;

    TRY(read_query(call, &asked));

    struct dayfly_write_options options = {sizeof options, .next = next_piece, .context = &upload,
                                           .user = asked.user};
    if (asked.mode) {
        options.flags = DAYFLY_WRITE_MODE;
        options.mode = strtoul(asked.mode, NULL, 8);
        if (asked.mode[strspn(asked.mode, "01234567")] || options.mode > ACCESSPERMS)
            return error_set(last_error(), EINVAL, "\"mode\" must be octal, from 000 to 777");
    }
    if (dayfly_write(call->sandbox, asked.path, &options) < 0) {
        if (last_error()->code == ECANCELED)
            error_record(last_error(), ECANCELED,
                         "the upload broke off after %" JSON_INTEGER_FORMAT
                         " bytes, and %s is unchanged; send it again",
                         upload.size, asked.path);
        return -1;
    }
    call->result = json_pack("{ss sI}", "path", asked.path, "bytes", upload.size);
    return 0;
}

int call_remove_file(struct call *call)
{
    struct asked asked;

    TRY(read_query(call, &asked));
    return dayfly_remove(call->sandbox, asked.path,
                         asked.recursive % 2 ? DAYFLY_REMOVE_RECURSIVE : 0);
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
    struct asked asked;

    TRY(read_query(call, &asked));
    return dayfly_stat(call->sandbox, asked.path, keep_entry, call);
}

int call_list_directory(struct call *call)
{
    struct asked asked;

    TRY(read_query(call, &asked));
    return dayfly_list_directory(call->sandbox, asked.path, send_entry, call);
}

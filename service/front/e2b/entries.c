/* E2B's file system service, apart from watching: paths, and the entries of directories. */
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "service/front/e2b/handlers.h"

#define DEPTH_MAX 256

/* clang-format off */
#define PATH_FIELD(name, offset) {name, FIELD_STRING, offset, .max = PATH_MAX - 1}
/* clang-format on */

/* Appends the segments of `text` to a clean path, in which the root is empty. */
static bool append_segments(char path[PATH_MAX], const char *text)
{
    for (size_t length; *(text += strspn(text, "/")); text += length) {
        length = strcspn(text, "/");
        if (length == 2 && text_after(text, ".."))
            *(strrchr(path, '/') ?: path) = '\0';
        else if ((length != 1 || text[0] != '.') &&
                 !text_append(path, PATH_MAX, "/%.*s", (int)length, text))
            return false;
    }
    return true;
}

int e2b_resolve(struct e2b_call *call, const char *given, char path[PATH_MAX])
{
    bool is_absolute = given[0] == '/', has_tilde = given[0] == '~' && strchr("/", given[1]);
    AUTO_JSON *found =
        is_absolute ? NULL : e2b_ask(call, OP_FIND_HOME, json_pack("{ss*}", "user", call->user));

    if (!is_absolute && !found) {
        if (call->err->code == FAULT_NOT_FOUND)
            call->err->code = FAULT_INVALID; /* it is the user that is missing, and not the file */
        return -1;
    }
    path[0] = '\0';
    if (!append_segments(path, json_get_string(found, "home") ?: "") ||
        !append_segments(path, given + has_tilde))
        return error_set(call->err, FAULT_INVALID, "the path is too long");
    if (!path[0])
        text_copy(path, PATH_MAX, "/");
    return 0;
}

static json_t *about(const char *path)
{
    return json_pack("{ss}", "path", path);
}

static json_t *describe_permissions(json_t *entry, mode_t mode)
{
    char text[] = "-rwxrwxrwx";

    for (unsigned bit = 0; bit < 9; bit++) {
        if (!(mode & S_IRUSR >> bit))
            text[1 + bit] = '-';
    }
    if (json_get_bool(entry, "is_dir") || json_get_bool(entry, "is_link"))
        text[0] = json_get_bool(entry, "is_dir") ? 'd' : 'L';
    return json_string(text);
}

static json_t *describe_metadata(json_t *attributes)
{
    json_t *metadata = json_object(), *value;
    const char *name;

    json_object_foreach (attributes, name, value) {
        if (text_after(name, METADATA_PREFIX))
            json_object_set(metadata, name + strlen(METADATA_PREFIX), value);
    }
    return metadata;
}

/* A link has the type of what it leads to, and the path at which it ends as its target. */
static json_t *describe_kind(json_t *entry)
{
    const char *end = json_get_string(entry, "link_end");
    size_t length = strlen(end ?: "");
    bool is_link = json_get_bool(entry, "is_link");
    bool is_directory = length ? end[length - 1] == '/' : json_get_bool(entry, "is_dir");

    return json_pack("{ss sb so*}", "type",
                     is_directory      ? "FILE_TYPE_DIRECTORY"
                     : is_link && !end ? "FILE_TYPE_SYMLINK"
                                       : "FILE_TYPE_FILE",
                     "isSymlink", is_link, "symlinkTarget",
                     length ? json_stringn(end, length - (is_directory && length > 1))
                            : json_incref(json_object_get(entry, "link_target")));
}

static json_t *describe(json_t *entry, const char *path)
{
    mode_t mode = (mode_t)strtoul(json_get_string(entry, "mode") ?: "", NULL, 8) & ACCESSPERMS;
    uint64_t seconds = (uint64_t)MAX(json_get_integer(entry, "mtime"), 0);
    json_t *described = json_pack(
        "{ss ss so si so sO* sO* so so}", "name", path[1] ? strrchr(path, '/') + 1 : path, "path",
        path, "size", json_sprintf("%lld", json_get_integer(entry, "size")), "mode", (int)mode,
        "permissions", describe_permissions(entry, mode), "owner", json_object_get(entry, "owner"),
        "group", json_object_get(entry, "group"), "modifiedTime", e2b_time(seconds * 1000),
        "metadata", describe_metadata(json_object_get(entry, "attributes")));

    json_object_update_new(described, describe_kind(entry));
    return described;
}

json_t *e2b_find_entry(struct e2b_call *call, const char *path)
{
    AUTO_JSON *entry = e2b_ask(call, OP_STAT, about(path));

    return entry ? describe(entry, path) : NULL;
}

static int respond_with_entry(struct e2b_call *call, const char *path)
{
    return e2b_respond(call, HTTP_STATUS_OK,
                       json_pack("{so}", "entry", e2b_find_entry(call, path)));
}

static int read_path(struct e2b_call *call, char path[PATH_MAX])
{
    const char *given = "";

    TRY(e2b_read_message(call, FIELDS(PATH_FIELD("path", 0)), &given));
    return e2b_resolve(call, given, path);
}

/* Returns 1 if the path exists, and 0 if not. */
static int exists(struct e2b_call *call, const char *path)
{
    AUTO_JSON *answer = e2b_ask(call, OP_EXISTS, about(path));

    return answer ? json_get_bool(answer, "exists") : -1;
}

/* This reaches the guest, so it wakes a sandbox that resumes by itself, as on E2B. */
int e2b_health(struct e2b_call *call)
{
    TRY(exists(call, "/"));
    return e2b_respond_empty(call, HTTP_STATUS_NO_CONTENT);
}

int e2b_stat(struct e2b_call *call)
{
    char path[PATH_MAX];

    TRY(read_path(call, path));
    return respond_with_entry(call, path);
}

static int by_name(const void *one, const void *other)
{
    return strcmp(json_get_string(*(json_t *const *)one, "name") ?: "",
                  json_get_string(*(json_t *const *)other, "name") ?: "");
}

/* Appends the entries by name, each directory followed by its own. It asks for one directory at a
 * time, so that a shallow listing of a large tree costs little. `path` is extended in place. */
static int add_entries(struct e2b_call *call, json_t *entries, char path[PATH_MAX], uint64_t depth)
{
    AUTO_JSON *listed = e2b_ask(call, OP_LIST_DIRECTORY, about(path));
    json_t *items = json_object_get(listed, "items");
    size_t count = json_array_size(items), length = path[1] ? strlen(path) : 0;
    AUTO_FREE json_t **sorted = calloc(count + 1, sizeof(json_t *));

    if (!listed || !sorted)
        return listed ? fault_no_memory(call->err) : -1;
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(items, i);
    qsort(sorted, count, sizeof(json_t *), by_name);
    for (json_t **entry = sorted; *entry; entry++) {
        const char *name = json_get_string(*entry, "name") ?: "";

        if (!text_format(path + length, PATH_MAX - length, "/%s", name))
            return error_set(call->err, FAULT_TOO_LARGE, "a path in the listing is too long");
        TRY(e2b_count_bytes(call, length));
        json_array_append_new(entries, describe(*entry, path));
        if (depth > 1 && json_get_bool(*entry, "is_dir") &&
            add_entries(call, entries, path, depth - 1) < 0 && call->err->code != FAULT_NOT_FOUND)
            return -1;
    }
    return 0;
}

int e2b_list_directory(struct e2b_call *call)
{
    struct listing {
        const char *path;
        uint64_t depth;
    } asked = {""};
    AUTO_JSON *entries = json_array();
    char path[PATH_MAX];

    TRY(e2b_read_message(
        call,
        FIELDS(PATH_FIELD("path", offsetof(struct listing, path)),
               {"depth", FIELD_NUMBER, offsetof(struct listing, depth), .max = UINT32_MAX}),
        &asked));
    TRY(e2b_resolve(call, asked.path, path));
    exchange_watch_client(call->exchange);
    TRY(add_entries(call, entries, path, MIN(asked.depth, DEPTH_MAX)));
    return e2b_respond(call, HTTP_STATUS_OK, json_pack("{sO}", "entries", entries));
}

static int make_directory(struct e2b_call *call, const char *path, size_t length)
{
    return e2b_tell(call, OP_MAKE_DIRECTORY,
                    json_pack("{ss% ss*}", "path", path, MAX(length, 1), "user", call->user));
}

/* The operation succeeds for a directory that exists, and fails for any other file. */
int e2b_make_directory(struct e2b_call *call)
{
    char path[PATH_MAX];

    TRY(read_path(call, path));

    int existed = exists(call, path);
    TRY(existed < 0 ? -1 : make_directory(call, path, strlen(path)));
    if (existed)
        return error_set(call->err, E2B_EXISTS, "the directory %.400s exists already", path);
    return respond_with_entry(call, path);
}

int e2b_move(struct e2b_call *call)
{
    const char *given[2] = {"", ""};
    char from[PATH_MAX], to[PATH_MAX];

    TRY(e2b_read_message(
        call, FIELDS(PATH_FIELD("source", 0), PATH_FIELD("destination", sizeof *given)), given));
    TRY(e2b_resolve(call, given[0], from));
    TRY(e2b_resolve(call, given[1], to));
    TRY(e2b_tell(call, OP_STAT, about(from)));
    TRY(make_directory(call, to, (size_t)(strrchr(to, '/') - to)));
    TRY(e2b_tell(call, OP_RENAME, json_pack("{ss ss}", "path", from, "to", to)));
    return respond_with_entry(call, to);
}

/* An empty path would stand for the whole home directory. */
int e2b_remove(struct e2b_call *call)
{
    char path[PATH_MAX];

    if (json_string_length(json_object_get(call->message, "path")) == 0)
        return error_set(call->err, FAULT_INVALID, "name the path to remove");
    TRY(read_path(call, path));
    if (e2b_tell(call, OP_REMOVE_FILE, json_pack("{ss ss}", "path", path, "recursive", "true")) <
            0 &&
        call->err->code != FAULT_NOT_FOUND)
        return -1;
    return e2b_respond(call, HTTP_STATUS_OK, json_object());
}

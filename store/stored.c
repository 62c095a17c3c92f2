#include "store/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/document.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "net/policy.h"
#include "snapshot/digest.h"

#define MANIFEST_SIZE_MAX (POLICY_SIZE_MAX + MIB)
#define IN_MANIFEST(member) offsetof(struct manifest, member)

static const struct field version_field[] = {
    {"version", FIELD_NUMBER, IN_MANIFEST(version), true, 1, INT64_MAX},
    {0},
};

static const struct field manifest_fields[] = {
    {"", FIELD_TABLE, IN_MANIFEST(spec), .fields = spec_fields},
    {"egress", FIELD_OBJECT, IN_MANIFEST(policy), true},
    {"quota_spent", FIELD_NUMBER, IN_MANIFEST(quota_spent), .max = INT64_MAX},
    {"created", FIELD_NUMBER, IN_MANIFEST(created), true, 1, INT64_MAX},
    {0},
};

static const struct field snapshot_fields[] = {
    {"source", FIELD_STRING, IN_MANIFEST(source), true, SANDBOX_ID_LENGTH, SANDBOX_ID_LENGTH},
    {"taken", FIELD_NUMBER, IN_MANIFEST(taken), true, 0, INT64_MAX},
    {"ttl_ms", FIELD_NUMBER, IN_MANIFEST(ttl_ms), true, 0, INT64_MAX},
    {"layer_bytes", FIELD_NUMBER, IN_MANIFEST(layer_bytes), true, 0, INT64_MAX},
    {"state", FIELD_STRING, IN_MANIFEST(state), true, 1, sizeof(struct digest)},
    {"memory", FIELD_STRINGS, IN_MANIFEST(memory), true, .max = SNAPSHOT_STACK_MAX},
    {"disk", FIELD_STRINGS, IN_MANIFEST(disk), true, .max = SNAPSHOT_STACK_MAX},
    {0},
};

static int parse_manifest(struct manifest *manifest, const struct blob *text, struct error *err)
{
    const char *key;
    json_t *label;

    if (!(manifest->document = document_parse(text->data, text->size, err)))
        return -1;
    TRY(json_read_known(manifest->document, version_field, manifest, err));
    if (manifest->version > STORED_VERSION)
        return error_set(err, ENOTSUP, "it has version %" PRIu64 ", newer than this build's %d",
                         manifest->version, STORED_VERSION);
    TRY(json_read_known(manifest->document, manifest_fields, manifest, err));
    json_object_foreach (manifest->spec.labels, key, label) {
        if (!json_is_string(label))
            return error_set(err, EINVAL, "the label %.64s is not text", key);
    }
    return 0;
}

int manifest_read_as(struct manifest *manifest, int folder, const char *name,
                     const struct field *fields, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};

    TRY(file_read(folder, name, MANIFEST_SIZE_MAX, &text, err));
    if (parse_manifest(manifest, &text, err) < 0 ||
        json_read_known(manifest->document, fields, manifest, err) < 0)
        return error_wrap(err, "%s", name);
    return 0;
}

int manifest_read(struct manifest *manifest, int folder, struct error *err)
{
    TRY(manifest_read_as(manifest, folder, STORED_MANIFEST, snapshot_fields, err));
    if (json_array_size(manifest->memory) == 0 || json_array_size(manifest->disk) == 0)
        return error_set(err, EINVAL, STORED_MANIFEST ": it lists no image");
    return 0;
}

void manifest_free(struct manifest *manifest)
{
    json_decref(manifest->document);
    *manifest = (struct manifest){0};
}

struct file_name stored_name_in_stack(const char *stack, size_t number)
{
    struct file_name name;

    text_format(name.text, sizeof name.text, "%s.%zu", stack, number);
    return name;
}

int stored_open_file(int folder, const char *path, const char *name, struct error *err)
{
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);

    if (fd < 0 && errno == ENOENT)
        return error_set(err, EBADMSG, "%s/%s is missing", path, name);
    return fd < 0 ? error_errno(err, "cannot open %s/%s", path, name) : fd;
}

static int open_checked(int folder, const char *path, const char *name, const char *expected,
                        struct error *err)
{
    AUTO_CLOSE int fd = stored_open_file(folder, path, name, err);
    struct digest digest;

    TRY(fd);
    if (digest_file(fd, &digest, err) < 0)
        return error_wrap(err, "%s/%s", path, name);
    if (strcmp(digest.text, expected) != 0)
        return error_set(err, EBADMSG, "%s/%s is damaged: it is not what was stored", path, name);
    return fd_take(&fd);
}

static int open_stack(struct fd_list *files, json_t *digests, int folder, const char *path,
                      const char *stack, struct error *err)
{
    for (size_t i = 0; i < json_array_size(digests); i++)
        TRY(files->fds[files->count++] =
                open_checked(folder, path, stored_name_in_stack(stack, i).text,
                             json_string_value(json_array_get(digests, i)), err));
    return 0;
}

json_t *manifest_describe(const struct snapshot *snapshot)
{
    json_t *manifest = json_write_fields(spec_fields, &snapshot->spec);
    json_t *policy = json_copy(snapshot->policy);

    json_object_del(policy, "pool");
    json_object_set_new(manifest, "egress", policy);
    json_set_number(manifest, "quota_spent", snapshot->quota_spent);
    json_set_number(manifest, "version", STORED_VERSION);
    return manifest;
}

void manifest_apply(const struct manifest *manifest, struct snapshot *snapshot)
{
    snapshot->spec = manifest->spec;
    json_incref(snapshot->spec.labels);
    snapshot->policy = json_incref(manifest->policy);
    snapshot->quota_spent = manifest->quota_spent;
    snapshot->stored = true;
}

int stored_open(struct snapshot *snapshot, const struct manifest *manifest, int folder,
                const char *path, enum stored_part part, struct error *err)
{
    if (part == STORED_WHOLE) {
        TRY(snapshot->state = open_checked(folder, path, "state", manifest->state, err));
        TRY(open_stack(&snapshot->memory, manifest->memory, folder, path, "memory", err));
    }
    manifest_apply(manifest, snapshot);
    return open_stack(&snapshot->disk, manifest->disk, folder, path, "disk", err);
}

static json_t *digest_of(int fd, struct error *err)
{
    struct digest digest;

    return digest_file(fd, &digest, err) < 0 ? NULL : json_string(digest.text);
}

static int describe_stack(json_t *manifest, const struct fd_list *files, const char *stack,
                          struct error *err)
{
    json_t *bytes = json_object_get(manifest, "layer_bytes");
    struct stat info;

    for (size_t i = 0; i < files->count; i++) {
        TRY(json_array_append_new(json_object_get(manifest, stack), digest_of(files->fds[i], err)));
        if (i > 0 && fstat(files->fds[i], &info) == 0)
            json_integer_set(bytes, json_integer_value(bytes) + info.st_blocks * S_BLKSIZE);
    }
    return 0;
}

json_t *stored_describe(const struct snapshot *snapshot, struct origin origin, struct error *err)
{
    AUTO_JSON *manifest =
        json_pack("{sI si s[] s[] ss sI sI}", "taken", (json_int_t)clock_date(), "layer_bytes", 0,
                  "memory", "disk", "source", origin.id, "created", (json_int_t)origin.created,
                  "ttl_ms", (json_int_t)origin.ttl_ms);

    error_record(err, ENOMEM, "out of memory");
    if (json_object_update_new(manifest, manifest_describe(snapshot)) < 0 ||
        json_object_set_new(manifest, "state", digest_of(snapshot->state, err)) < 0 ||
        describe_stack(manifest, &snapshot->memory, "memory", err) < 0 ||
        describe_stack(manifest, &snapshot->disk, "disk", err) < 0)
        return NULL;
    return json_incref(manifest);
}

int stored_link(int fd, int draft, const char *name, struct error *err)
{
    TRY(file_link(fd, draft, name, err));
    return fsync(fd) < 0 ? error_errno(err, "cannot store %s", name) : 0;
}

static int store_stack(const struct fd_list *files, int draft, const char *stack, struct error *err)
{
    for (size_t i = 0; i < files->count; i++)
        TRY(stored_link(files->fds[i], draft, stored_name_in_stack(stack, i).text, err));
    return 0;
}

int manifest_write(json_t *document, int draft, const char *name, struct error *err)
{
    AUTO_FREE char *text = json_dumps(document, JSON_COMPACT);
    AUTO_CLOSE int fd = openat(draft, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (!text || fd < 0 || io_write(fd, text, strlen(text)) < 0 || fsync(fd) < 0 ||
        fsync(draft) < 0)
        return error_errno(err, "cannot store %s", name);
    return 0;
}

static int fill_draft(const struct stored_contents *contents, int draft, struct error *err)
{
    const struct snapshot *snapshot = contents->snapshot;
    AUTO_JSON *manifest = stored_describe(snapshot, contents->origin, err);

    if (!manifest)
        return -1;
    TRY(stored_link(snapshot->state, draft, "state", err));
    TRY(store_stack(&snapshot->memory, draft, "memory", err));
    TRY(store_stack(&snapshot->disk, draft, "disk", err));
    if (contents->record) {
        AUTO_JSON *record = json_write_fields(record_fields, contents->record);

        record_copy_logs(contents->logs, draft);
        TRY(manifest_write(record, draft, ENTRY_RECORD, err));
    }
    return manifest_write(manifest, draft, STORED_MANIFEST, err);
}

int stored_move_in(const struct draft_folder *draft, int store, const char *name, struct error *err)
{
    if (renameat2(draft->disks, draft->name.text, store, name, RENAME_NOREPLACE) < 0)
        return error_errno(err, "cannot store %s", name);
    if (fsync(store) == 0)
        return 0;
    error_record_errno(err, "cannot store %s", name);
    renameat(store, name, draft->disks, draft->name.text);
    return -1;
}

int stored_publish(const struct stored_contents *contents, int disks, int store, const char *name,
                   struct error *err)
{
    AUTO(draft_folder_close) struct draft_folder draft = DRAFT_FOLDER_INIT;

    TRY(draft_folder_open(&draft, disks, err));
    TRY(fill_draft(contents, draft.fd, err));
    return stored_move_in(&draft, store, name, err);
}

/* Removes the manifest first, so that what a crash leaves behind is not mistaken for a snapshot. */
static int remove_in_place(int store, const char *name, struct error *err)
{
    AUTO_CLOSE int folder = folder_open(store, name);

    if (unlinkat(folder, STORED_MANIFEST, 0) == 0)
        fsync(folder);
    TRY(folder_remove(store, name, err));
    return fsync(store) < 0 ? error_errno(err, "cannot remove %s", name) : 0;
}

/* Moves the folder to HOME_DISKS and removes it there. A full disk may have no room for the new
 * directory entry, so in that case it removes the folder in place. */
int stored_remove(int disks, int store, const char *name, struct error *err)
{
    struct sandbox_id place;

    TRY(sandbox_id_make(&place, err));
    if (renameat(store, name, disks, place.text) == 0)
        return fsync(store) < 0 ? error_errno(err, "cannot remove %s", name)
                                : folder_remove(disks, place.text, err);
    if (errno == ENOSPC || errno == EDQUOT)
        return remove_in_place(store, name, err);
    return error_errno(err, "cannot remove %s", name);
}

int stored_discard(enum home_folder store, const char *id, struct error *err)
{
    AUTO_CLOSE int dir = home_find(store);

    if (!folder_has(dir, id))
        return 0;

    AUTO_CLOSE int disks = home_open(HOME_DISKS, err);
    return disks < 0 ? -1 : stored_remove(disks, dir, id, err);
}

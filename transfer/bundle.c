#include "transfer/bundle.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "snapshot/note.h"
#include "store/stored.h"
#include "store/template.h"

#define ATTRIBUTE "user.dayfly.chunks"
#define DIGEST_LENGTH 64

const char *const bundle_kinds[] = {"snapshot", "template", NULL};

const char *const bundle_template_files[] = {
    TEMPLATE_MANIFEST,      TEMPLATE_KERNEL,         TEMPLATE_BZIMAGE,      TEMPLATE_MODULES,
    TEMPLATE_MODULE_TREE,   TEMPLATE_ROOT_DISK,      BUNDLE_TREE,           TEMPLATE_BAKE "/stamp",
    TEMPLATE_BAKE "/state", TEMPLATE_BAKE "/memory", TEMPLATE_BAKE "/disk", NULL};

struct listed {
    uint64_t version;
    unsigned kind;
    const char *name, *template_name;
    json_t *files;
};

struct listed_file {
    const char *name;
    struct bundle_file file;
};

#define IN_LISTED(member) offsetof(struct listed, member)
#define IN_FILE(member) offsetof(struct listed_file, member)

static const struct field version_field[] = {
    {"version", FIELD_NUMBER, IN_LISTED(version), true, 1, INT64_MAX},
    {0},
};

static const struct field bundle_fields[] = {
    {"kind", FIELD_CHOICE, IN_LISTED(kind), true, .choices = bundle_kinds},
    {"name", FIELD_STRING, IN_LISTED(name), true, 1, HOME_NAME_MAX},
    {"template", FIELD_STRING, IN_LISTED(template_name), true, 1, HOME_NAME_MAX},
    {"files", FIELD_ARRAY, IN_LISTED(files), true, .max = BUNDLE_FILES_MAX},
    {0},
};

static const struct field file_fields[] = {
    {"name", FIELD_STRING, IN_FILE(name), true, 1, PATH_MAX},
    {"size", FIELD_NUMBER, IN_FILE(file.size), true, 0, BUNDLE_FILE_SIZE_MAX},
    {"pages", FIELD_NUMBER, IN_FILE(file.contents.pages), true, 0, INT64_MAX},
    {"index", FIELD_TEXT, IN_FILE(file.contents.index), false, DIGEST_LENGTH, DIGEST_LENGTH},
    {"private", FIELD_BOOL, IN_FILE(file.private)},
    {"plain", FIELD_BOOL, IN_FILE(file.plain)},
    {0},
};

json_t *bundle_describe(const struct bundle *bundle)
{
    json_t *files = json_array();

    for (const struct bundle_file *file = bundle->files; file < bundle->files + bundle->count;
         file++)
        json_array_append_new(
            files, json_pack("{ss sI sI ss* so* so*}", "name", file->name, "size",
                             (json_int_t)file->size, "pages", (json_int_t)file->contents.pages,
                             "index", file->contents.index[0] ? file->contents.index : NULL,
                             "private", file->private ? json_true() : NULL, "plain",
                             file->plain ? json_true() : NULL));
    return json_pack("{si ss ss ss so}", "version", BUNDLE_VERSION, "kind",
                     bundle_kinds[bundle->kind], "name", bundle->name, "template",
                     bundle->template_name, "files", files);
}

static bool may_have(unsigned kind, const char *name)
{
    const char *number = text_after(name, "memory.") ?: text_after(name, "disk.");

    if (kind == BUNDLE_SNAPSHOT)
        return strcmp(name, STORED_MANIFEST) == 0 || strcmp(name, "state") == 0 ||
               (number && text_to_number(number, SNAPSHOT_STACK_MAX - 1, &(uint64_t){0}) &&
                (number[0] != '0' || !number[1]));
    for (const char *const *known = bundle_template_files; *known; known++) {
        if (strcmp(*known, name) == 0)
            return true;
    }
    return false;
}

static int add_file(struct bundle *bundle, json_t *entry, struct error *err)
{
    struct listed_file listed = {0};
    struct bundle_file *file = &listed.file;

    if (!json_is_object(entry))
        return error_set(err, EINVAL, "\"files\" must hold objects");
    TRY(json_read_known(entry, file_fields, &listed, err));
    if (!may_have(bundle->kind, listed.name))
        return error_set(err, EINVAL, "a %s has no file \"%.64s\"", bundle_kinds[bundle->kind],
                         listed.name);
    for (size_t i = 0; i < bundle->count; i++) {
        if (strcmp(bundle->files[i].name, listed.name) == 0)
            return error_set(err, EINVAL, "it lists %s twice", listed.name);
    }
    if (file->contents.index[strspn(file->contents.index, "0123456789abcdef")])
        return error_set(err, EINVAL, "the index of %s is no digest", listed.name);
    if (file->contents.pages > howmany(file->size, PAGE_BYTES))
        return error_set(err, EINVAL, "%s has more pages than its size allows", listed.name);
    text_copy(file->name, sizeof file->name, listed.name);
    bundle->files[bundle->count++] = *file;
    return 0;
}

int bundle_read(struct bundle *bundle, json_t *manifest, struct error *err)
{
    struct listed listed;

    TRY(json_read_known(manifest, version_field, &listed, err));
    if (listed.version > BUNDLE_VERSION)
        return error_set(err, ENOTSUP, "it has version %" PRIu64 ", newer than this build's %d",
                         listed.version, BUNDLE_VERSION);
    TRY(json_read_known(manifest, bundle_fields, &listed, err));
    TRY(home_check_name(listed.name, bundle_kinds[listed.kind], err));
    TRY(home_check_name(listed.template_name, "template", err));
    *bundle = (struct bundle){listed.kind};
    text_copy(bundle->name, sizeof bundle->name, listed.name);
    text_copy(bundle->template_name, sizeof bundle->template_name, listed.template_name);
    for (size_t i = 0; i < json_array_size(listed.files); i++)
        TRY(add_file(bundle, json_array_get(listed.files, i), err));
    return 0;
}

int bundle_read_whole(struct bundle *bundle, json_t *manifest, struct error *err)
{
    TRY(bundle_read(bundle, manifest, err));
    for (size_t i = 0; i < bundle->count; i++) {
        if (!bundle->files[i].contents.index[0])
            return error_set(err, EINVAL, "%s has no index", bundle->files[i].name);
    }
    return 0;
}

static int parse(struct bundle *bundle, const void *text, size_t size, struct error *err)
{
    if (size > BUNDLE_SIZE_MAX)
        return error_set(err, EFBIG, "it is larger than %d KiB", (int)(BUNDLE_SIZE_MAX / KIB));

    AUTO_JSON *manifest = json_parse(text, size, err);
    return manifest ? bundle_read_whole(bundle, manifest, err) : -1;
}

int bundle_parse(struct bundle *bundle, const void *text, size_t size, struct error *err)
{
    return parse(bundle, text, size, err) < 0 ? bundle_refuse(err) : 0;
}

int bundle_refuse(struct error *err)
{
    err->code = EBADMSG;
    err->hint[0] = '\0';
    return error_wrap(err, "its manifest is refused");
}

bool contents_recall(int fd, struct contents *contents)
{
    return note_read(fd, ATTRIBUTE, contents, sizeof *contents);
}

void contents_remember(int fd, const struct contents *contents)
{
    note_write(fd, ATTRIBUTE, contents, sizeof *contents);
}

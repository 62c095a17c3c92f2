#include "store/template.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "base/document.h"
#include "base/file.h"
#include "base/text.h"

#define MANIFEST_SIZE_MAX (4 * MIB)
#define IN_TEMPLATE(member) offsetof(struct template, member)

static const struct field version_field[] = {
    {"version", FIELD_NUMBER, IN_TEMPLATE(version), true, 1, INT64_MAX},
    {0},
};

static const struct field manifest_fields[] = {
    {"built", FIELD_NUMBER, IN_TEMPLATE(built), true, 0, INT64_MAX},
    {"fetched", FIELD_NUMBER, IN_TEMPLATE(fetched), .max = INT64_MAX},
    {"cpu", FIELD_CHOICE, IN_TEMPLATE(cpu_level), .choices = cpu_level_names},
    {"cpus", FIELD_NUMBER, IN_TEMPLATE(spec.cpus), true, 1, SPEC_CPUS_MAX},
    {"memory", FIELD_NUMBER, IN_TEMPLATE(spec.memory_mib), true, 1, SPEC_MEMORY_MIB_MAX},
    {"disk", FIELD_NUMBER, IN_TEMPLATE(spec.disk_mib), true, 1, SPEC_DISK_MIB_MAX},
    {"packages", FIELD_STRINGS, IN_TEMPLATE(packages), .max = MANIFEST_SIZE_MAX},
    {"file", FIELD_STRINGS, IN_TEMPLATE(files), .max = MANIFEST_SIZE_MAX},
    {"env", FIELD_STRINGS, IN_TEMPLATE(environment), .max = MANIFEST_SIZE_MAX},
    {"setup", FIELD_STRINGS, IN_TEMPLATE(setup), .max = MANIFEST_SIZE_MAX},
    {"start", FIELD_STRING, IN_TEMPLATE(start), .max = MANIFEST_SIZE_MAX},
    {"ready", FIELD_STRING, IN_TEMPLATE(ready), .max = MANIFEST_SIZE_MAX},
    {"warm", FIELD_STRINGS, IN_TEMPLATE(warm), .max = MANIFEST_SIZE_MAX},
    {"setup_egress", FIELD_OBJECT, IN_TEMPLATE(setup_egress)},
    /* Where a manifest has both of a pair, the later row wins. */
    {"image_user", FIELD_STRING, IN_TEMPLATE(user), .max = MANIFEST_SIZE_MAX},
    {"user", FIELD_STRING, IN_TEMPLATE(user), .max = MANIFEST_SIZE_MAX},
    {"image_cwd", FIELD_STRING, IN_TEMPLATE(cwd), .max = MANIFEST_SIZE_MAX},
    {"cwd", FIELD_STRING, IN_TEMPLATE(cwd), .max = MANIFEST_SIZE_MAX},
    {"bake_start", FIELD_BOOL, IN_TEMPLATE(bake_start)},
    {0},
};

int template_check_name(const char *name, struct error *err)
{
    return home_check_name(name, "template", err);
}

bool template_name_is_of_image(const char *name)
{
    return fnmatch(IMAGE_TEMPLATE_PREFIX "*-????????????????", name, 0) == 0 &&
           strspn(strrchr(name, '-') + 1, "0123456789abcdef") == 16;
}

static int read_manifest(struct template *template, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};

    TRY(file_read(template->folder, TEMPLATE_MANIFEST, MANIFEST_SIZE_MAX, &text, err));
    template->manifest = document_parse(text.data, text.size, err);
    if (!template->manifest ||
        json_read_known(template->manifest, version_field, template, err) < 0)
        return error_wrap(err, TEMPLATE_MANIFEST);
    if (template->version > TEMPLATE_VERSION)
        return error_set(err, ENOTSUP, "it has version %" PRIu64 ", newer than this build's %d",
                         template->version, TEMPLATE_VERSION);
    if (json_read_known(template->manifest, manifest_fields, template, err) < 0)
        return error_wrap(err, TEMPLATE_MANIFEST);
    template->fetched = template->fetched ?: template->built;
    return template->root_disk = template_open_file(template, TEMPLATE_ROOT_DISK, err);
}

int template_open(struct template *template, int store, const char *folder, const char *name,
                  struct error *err)
{
    template_close(template);
    text_copy(template->spec.template_name, sizeof template->spec.template_name, name);
    template->folder = folder_open(store, folder);
    if (template->folder < 0 && errno == ENOENT) {
        error_record(err, ENOENT, "there is no template \"%s\"", name);
        return error_hint(
            err, "\"dayfly template ls\" lists them, and \"dayfly template build\" makes one");
    }
    if (template->folder < 0)
        return error_errno(err, "cannot open template \"%s\"", name);
    if (read_manifest(template, err) < 0) {
        error_record_context(err, "cannot open template \"%s\"", name);
        return error_hint(err, "build it again, or remove it");
    }
    return 0;
}

void template_close(struct template *template)
{
    fd_close(&template->folder);
    fd_close(&template->root_disk);
    fd_close(&template->size_folder);
    json_decref(template->manifest);
    *template = (struct template)TEMPLATE_INIT;
}

int template_bake_parent(const struct template *template)
{
    return template->size_folder >= 0 ? template->size_folder : template->folder;
}

bool template_defers_start(const struct template *template)
{
    return template->start && !template->bake_start;
}

int template_open_file(const struct template *template, const char *file, struct error *err)
{
    int fd = openat(template->folder, file, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? error_errno(err, "cannot open %s of template \"%s\"", file,
                                template->spec.template_name)
                  : fd;
}

int store_publish(int dir, const char *draft, const char *name, struct error *err)
{
    if (syncfs(dir) < 0 || folder_swap(dir, draft, dir, name) < 0 || fsync(dir) < 0)
        return error_errno(err, "cannot store %s", name);
    return folder_remove(dir, draft, err);
}

int template_find(struct template *template, const char *name, struct error *err)
{
    TRY(template_check_name(name, err));

    AUTO_CLOSE int store = home_open(HOME_TEMPLATES, err);
    TRY(store);
    return template_open(template, store, name, name, err);
}

bool template_is_foreign(const struct template *template)
{
    return folder_has(template->folder, TEMPLATE_FOREIGN);
}

#include "sandbox/template/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"
#include "sandbox/template/recipe.h"

#define MANIFEST_SIZE_MAX (4 * MIB)
#define IN_TEMPLATE(member) offsetof(struct template, member)

static const struct field version_field[] = {
    {"version", FIELD_NUMBER, IN_TEMPLATE(version), true, 1, INT64_MAX},
    {0},
};

static const struct field manifest_fields[] = {
    {"built", FIELD_NUMBER, IN_TEMPLATE(built), true, 0, INT64_MAX},
    {"cpus", FIELD_NUMBER, IN_TEMPLATE(cpus), true, 1, RECIPE_CPUS_MAX},
    {"memory", FIELD_NUMBER, IN_TEMPLATE(memory_mib), true, 1, RECIPE_MEMORY_MIB_MAX},
    {"disk", FIELD_NUMBER, IN_TEMPLATE(disk_mib), true, 1, RECIPE_DISK_MIB_MAX},
    {"packages", FIELD_STRINGS, IN_TEMPLATE(packages), .max = MANIFEST_SIZE_MAX},
    {"file", FIELD_STRINGS, IN_TEMPLATE(files), .max = MANIFEST_SIZE_MAX},
    {"env", FIELD_STRINGS, IN_TEMPLATE(environment), .max = MANIFEST_SIZE_MAX},
    {"setup", FIELD_STRINGS, IN_TEMPLATE(setup), .max = MANIFEST_SIZE_MAX},
    {"start", FIELD_STRING, IN_TEMPLATE(start), .max = MANIFEST_SIZE_MAX},
    {"ready", FIELD_STRING, IN_TEMPLATE(ready), .max = MANIFEST_SIZE_MAX},
    {0},
};

int template_check_name(const char *name, struct error *err)
{
    if (name && text_is_name(name, TEMPLATE_NAME_MAX, "._-") && name[0] != '.' && name[0] != '-')
        return 0;
    error_record(err, EINVAL, "\"%.64s\" cannot name a template", name ? name : "");
    return error_hint(err,
                      "a name has up to %d letters, digits, '.', '_' and '-', and starts with "
                      "neither '.' nor '-'",
                      TEMPLATE_NAME_MAX);
}

static int read_manifest(struct template *template, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};

    TRY(file_read(template->folder, TEMPLATE_MANIFEST, MANIFEST_SIZE_MAX, &text, err));
    template->manifest = json_parse(text.data, text.size, err);
    if (!template->manifest ||
        json_read_known(template->manifest, version_field, template, err) < 0)
        return error_wrap(err, TEMPLATE_MANIFEST);
    if (template->version > TEMPLATE_VERSION)
        return error_set(err, ENOTSUP, "it has version %" PRIu64 ", newer than this build's %d",
                         template->version, TEMPLATE_VERSION);
    if (json_read_known(template->manifest, manifest_fields, template, err) < 0)
        return error_wrap(err, TEMPLATE_MANIFEST);
    return template->root_disk = template_open_file(template, TEMPLATE_ROOT_DISK, err);
}

int template_open(struct template *template, int store, const char *folder, const char *name,
                  struct error *err)
{
    template_close(template);
    text_copy(template->name, sizeof template->name, name);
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
    json_decref(template->manifest);
    *template = (struct template)TEMPLATE_INIT;
}

int template_open_file(const struct template *template, const char *file, struct error *err)
{
    int fd = openat(template->folder, file, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? error_errno(err, "cannot open %s of template \"%s\"", file, template->name)
                  : fd;
}

int store_make_nameless(int dir, struct error *err)
{
    int fd = openat(dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    if (fd >= 0)
        return fd;
    error_record_errno(err, "cannot make a file in the store");
    if (err->code == EOPNOTSUPP)
        error_record_hint(err,
                          "put DAYFLY_HOME on a file system with O_TMPFILE, such as ext4 or XFS");
    return -1;
}

int store_freeze(int *fd, int folder, const char *name, int64_t deadline, struct error *err)
{
    char path[48];

    text_format(path, sizeof path, "/proc/thread-self/fd/%d", *fd);

    AUTO_CLOSE int reader = open(path, O_RDONLY | O_CLOEXEC);
    fd_close(fd);
    while (fcntl(reader, F_SETLEASE, F_RDLCK) < 0) {
        if (errno != EAGAIN || clock_now() > deadline)
            return error_errno(err, "cannot show that %s has no writer", name);
        usleep(5000);
    }
    fcntl(reader, F_SETLEASE, F_UNLCK);

    text_format(path, sizeof path, "/proc/thread-self/fd/%d", reader);
    if (linkat(AT_FDCWD, path, folder, name, AT_SYMLINK_FOLLOW) < 0)
        return error_errno(err, "cannot store %s", name);
    return 0;
}

int store_publish(int dir, const char *draft, const char *name, struct error *err)
{
    if (syncfs(dir) < 0 ||
        (renameat2(dir, draft, dir, name, RENAME_EXCHANGE) < 0 &&
         (errno != ENOENT || renameat(dir, draft, dir, name) < 0)) ||
        fsync(dir) < 0)
        return error_errno(err, "cannot store %s", name);
    return folder_remove(dir, draft, err);
}

#include "sandbox/template/prepare.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "sandbox/template/bake.h"
#include "sandbox/template/build.h"
#include "sandbox/template/helper.h"
#include "store/sizes.h"

/* What a caller wants of the template. */
struct wanted {
    const char *name;
    struct size size;
    const struct fd_list *refused;
};

static int open_baked(struct template *template, int store, struct wanted wanted,
                      struct fd_list *bake, struct error *err)
{
    TRY(template_open(template, store, wanted.name, wanted.name, err));
    TRY(sizes_open(template, wanted.size, err));
    TRY(bake_open(template, bake, err));
    if (wanted.refused->count > 0 && file_is_same(bake->fds[0], wanted.refused->fds[0]))
        return error_set(err, ESTALE, "the bake is of no use");
    return 0;
}

/* Links the root disk that `folder` has into `to`, if it has that size. */
static bool share_root_disk(int parent, const char *folder, uint64_t mib, int to)
{
    AUTO_CLOSE int from = folder_open(parent, folder);
    struct stat info;

    return fstatat(from, TEMPLATE_ROOT_DISK, &info, 0) == 0 &&
           (uint64_t)info.st_size == mib * MIB &&
           linkat(from, TEMPLATE_ROOT_DISK, to, TEMPLATE_ROOT_DISK, 0) == 0;
}

/* Makes the folder at `path` anew, with a root disk of the template's new size. */
static int make_root_disk(const struct template *template, const char *path,
                          const struct template_lock *lock, const struct progress *progress,
                          struct error *err)
{
    uint64_t mib = template->spec.disk_mib;
    char disk[PATH_MAX];

    TRY(folder_remove(template->folder, path, err));

    AUTO_CLOSE int folder = folder_make(template->folder, path, 0700, err);
    AUTO(folder_close) DIR *others = folder_list(template->folder, TEMPLATE_SIZES);
    TRY(folder);
    if (share_root_disk(template->folder, ".", mib, folder))
        return 0;
    for (const char *other; others && (other = folder_next(others));) {
        if (share_root_disk(dirfd(others), other, mib, folder))
            return 0;
    }
    text_format(disk, sizeof disk, "%s/" TEMPLATE_ROOT_DISK, path);
    return helper_resize_disk(lock, progress, helper_store_path(lock->name, TEMPLATE_ROOT_DISK),
                              helper_store_path(lock->name, disk), mib, err);
}

/* Bakes a template that sizes_open has given another size. If that fails, nothing of the size is
 * kept, so that it pushes no other size out. */
static int bake_size(struct template *template, struct wanted wanted,
                     const struct template_lock *lock, const struct progress *progress,
                     struct error *err)
{
    const struct sandbox_spec spec = template->spec;
    char path[64];

    text_format(path, sizeof path, TEMPLATE_SIZES "/%s", spec_size_name(&spec).text);
    progress_say(progress,
                 "preparing %" PRIu64 " vCPU%s, %" PRIu64 " MiB of memory and %" PRIu64
                 " MiB of disk; later creates of this size are fast",
                 spec.cpus, spec.cpus == 1 ? "" : "s", spec.memory_mib, spec.disk_mib);
    if (make_root_disk(template, path, lock, progress, err) < 0 ||
        template_open(template, lock->store, wanted.name, wanted.name, err) < 0 ||
        sizes_open(template, wanted.size, err) < 0 || bake_make(template, progress, err) < 0 ||
        sizes_mark(template, err) < 0) {
        folder_remove(template->folder, path, &(struct error){0});
        return -1;
    }
    sizes_prune(lock->store, wanted.name);
    return 0;
}

static bool is_resized(const struct template *template)
{
    return template->size_folder >= 0 || template->root_disk < 0;
}

int template_prepare(struct template *template, const char *name, struct size size,
                     struct fd_list *bake, const struct fd_list *refused,
                     const struct progress *progress, struct error *err)
{
    AUTO(template_unlock) struct template_lock lock = TEMPLATE_LOCK_INIT;
    struct wanted wanted = {name, size, refused};

    TRY(template_check_name(name, err));

    AUTO_CLOSE int store = home_open(HOME_TEMPLATES, err);
    TRY(store);
    if (open_baked(template, store, wanted, bake, err) == 0)
        return 0;

    /* That attempt held no lock, so it may have run just as the template was being replaced. */
    TRY(template_lock(&lock, name, progress, err));
    if (!folder_has(store, name) && installed_find_recipe(name, (char[PATH_MAX]){0})) {
        struct dayfly_build_options shipped = {.progress = progress->report,
                                               .context = progress->context};

        TRY(build_template(&lock, &shipped, err));
    }
    if (open_baked(template, store, wanted, bake, err) == 0)
        return 0;
    if (err->code != ESTALE)
        return -1;
    TRY(is_resized(template) ? bake_size(template, wanted, &lock, progress, err)
                             : bake_make(template, progress, err));
    return open_baked(template, store, wanted, bake, err);
}

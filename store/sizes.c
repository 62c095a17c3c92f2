#include "store/sizes.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "store/bake.h"
#include "store/huge_cache.h"

int sizes_open(struct template *template, struct size size, struct error *err)
{
    if (!spec_resize(&template->spec, size))
        return 0;

    AUTO_CLOSE int sizes = folder_open(template->folder, TEMPLATE_SIZES);
    AUTO_CLOSE int folder = folder_open(sizes, spec_size_name(&template->spec).text);
    fd_close(&template->root_disk);
    template->root_disk = openat(folder, TEMPLATE_ROOT_DISK, O_RDONLY | O_CLOEXEC);
    if (template->root_disk < 0)
        return error_set(err, ESTALE, "template \"%s\" has no bake of that size",
                         template->spec.template_name);
    futimens(folder, NULL);
    template->size_folder = fd_take(&folder);
    return 0;
}

static int mark(int folder, const char *name, struct error *err)
{
    struct stat info;

    if (fstatat(folder, name, &info, 0) < 0 ||
        fchmodat(folder, name, info.st_mode | SIZES_MODE_MARK, 0) < 0)
        return error_errno(err, "cannot mark %s", name);
    return 0;
}

int sizes_mark(const struct template *template, struct error *err)
{
    AUTO_CLOSE int bake = folder_open(template->size_folder, TEMPLATE_BAKE);
    AUTO_CLOSE int original = openat(template->folder, TEMPLATE_ROOT_DISK, O_RDONLY | O_CLOEXEC);

    for (size_t i = 0; i < BAKE_FILE_COUNT; i++)
        TRY(mark(bake, bake_file_names[i], err));
    return file_is_same(original, template->root_disk)
               ? 0
               : mark(template->size_folder, TEMPLATE_ROOT_DISK, err);
}

uint64_t sizes_estimate(struct template *template, struct size size)
{
    uint64_t disk_mib = template->spec.disk_mib;

    if (sizes_open(template, size, &(struct error){0}) == 0)
        return 0;
    return bake_bytes(template->folder) +
           (template->spec.disk_mib == disk_mib
                ? 0
                : file_bytes_used(template->folder, TEMPLATE_ROOT_DISK));
}

struct oldest {
    char name[NAME_MAX + 1];
    int64_t used_ns;
    size_t among;
};

static struct oldest find_oldest(int sizes)
{
    AUTO(folder_close) DIR *listing = folder_list(sizes, ".");
    struct oldest oldest = {.used_ns = NEVER};
    struct stat info;

    for (const char *name; listing && (name = folder_next(listing));) {
        if (fstatat(sizes, name, &info, 0) < 0)
            continue;

        int64_t used_ns = info.st_mtim.tv_sec * NS_PER_SECOND + info.st_mtim.tv_nsec;
        oldest.among++;
        if (used_ns < oldest.used_ns) {
            oldest.used_ns = used_ns;
            text_copy(oldest.name, sizeof oldest.name, name);
        }
    }
    return oldest;
}

void sizes_prune(int store, const char *name)
{
    AUTO_CLOSE int template = folder_open(store, name);
    AUTO_CLOSE int sizes = folder_open(template, TEMPLATE_SIZES);
    int64_t unused_since = clock_ns(CLOCK_REALTIME) - UNUSED_SECONDS_MAX * NS_PER_SECOND;

    for (;;) {
        struct oldest oldest = find_oldest(sizes);

        if ((oldest.among <= SIZES_MAX && oldest.used_ns > unused_since) ||
            folder_remove(sizes, oldest.name, &(struct error){0}) < 0)
            return;
        huge_cache_remove_size(name, oldest.name);
    }
}

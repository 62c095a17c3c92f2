#include "store/huge_cache.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>

#include "base/text.h"
#include "snapshot/huge_layer.h"
#include "store/home.h"
#include "store/nameless.h"

/* The host cannot evict the layers. So they get huge pages only while their tmpfs holds less than
 * these fractions of its own size and of the host's memory. */
#define TMPFS_SHARE 4
#define MEMORY_SHARE 16

struct layer_name {
    char text[112];
};

/* The name starts with the size. The time tells the image from an earlier file that had its inode
 * number. */
static struct layer_name name_of(const struct snapshot *snapshot)
{
    struct stat image = {0};
    struct layer_name name;

    fstat(snapshot->memory.fds[0], &image);
    text_format(name.text, sizeof name.text, "%s.%lx-%lx-%lx.%lx",
                spec_size_name(&snapshot->spec).text, image.st_dev, image.st_ino,
                image.st_mtim.tv_sec, image.st_mtim.tv_nsec);
    return name;
}

int huge_cache_find(const struct snapshot *snapshot)
{
    const char *template_name = snapshot->spec.template_name;
    char path[PATH_MAX];

    if (home_check_name(template_name, "template", &(struct error){0}) < 0)
        return -1;
    home_path(HOME_HUGE_LAYERS, path);
    text_append(path, sizeof path, "/%s/%s", template_name, name_of(snapshot).text);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static uint64_t room_in(int cache)
{
    struct sysinfo host;
    struct statfs info;

    if (sysinfo(&host) < 0 || fstatfs(cache, &info) < 0 || info.f_type != TMPFS_MAGIC)
        return 0;

    uint64_t used = (info.f_blocks - info.f_bfree) * (uint64_t)info.f_bsize;
    uint64_t limit = MIN(info.f_blocks * (uint64_t)info.f_bsize / TMPFS_SHARE,
                         host.totalram * host.mem_unit / MEMORY_SHARE);
    return limit - MIN(used, limit);
}

/* The sync matters if DAYFLY_HOME is on a disk, where the layer outlasts a crash. */
static int write_layer(int folder, const struct snapshot *bake, struct error *err)
{
    AUTO(state_reader_free) struct state_reader state = {0};
    AUTO_CLOSE int state_file = file_reopen(bake->state, err);
    struct working_set set;
    uint64_t size;

    TRY(state_file);
    TRY(state_read(&state, state_file, err));
    TRY(file_size(bake->memory.fds[0], &size, err));
    TRY(working_set_find(&state, size, &set, err));

    AUTO_CLOSE int layer = nameless_make(folder, err);
    TRY(layer);
    TRY(huge_layer_write(layer, bake->memory.fds[0], &set, room_in(folder), err));
    if (fsync(layer) < 0)
        return error_errno(err, "cannot store the huge layer");
    return file_link(layer, folder, name_of(bake).text, err);
}

int huge_cache_add(const struct snapshot *bake, struct error *err)
{
    const char *template_name = bake->spec.template_name;
    AUTO_CLOSE int cache = home_open(HOME_HUGE_LAYERS, err);

    TRY(cache);
    TRY(home_check_name(template_name, "template", err));
    if (flock(cache, LOCK_EX | LOCK_NB) < 0)
        return 0;

    AUTO_CLOSE int made_meanwhile = huge_cache_find(bake);
    if (made_meanwhile >= 0)
        return 0;
    huge_cache_remove_size(template_name, spec_size_name(&bake->spec).text);

    AUTO_CLOSE int folder = folder_make(cache, template_name, 0700, err);
    return folder < 0 ? -1 : write_layer(folder, bake, err);
}

void huge_cache_remove(const char *template_name)
{
    AUTO_CLOSE int cache = home_find(HOME_HUGE_LAYERS);

    if (cache >= 0)
        folder_remove(cache, template_name, &(struct error){0});
}

void huge_cache_remove_size(const char *template_name, const char *size_name)
{
    AUTO_CLOSE int folder = home_find_entry(HOME_HUGE_LAYERS, template_name);
    AUTO(folder_close) DIR *listing = folder_list(folder, ".");

    for (const char *name; listing && (name = folder_next(listing));) {
        const char *rest = text_after(name, size_name);

        if (rest && rest[0] == '.')
            unlinkat(folder, name, 0);
    }
}

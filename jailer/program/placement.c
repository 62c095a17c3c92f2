#include "jailer/program/placement.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <string.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"
#include "jailer/delegation.h"

#define CGROUP_FILE_MAX (64 * KIB)

static bool offers(const struct mntent *mount, unsigned version, const char *controller)
{
    AUTO(blob_free) struct blob list = {0};
    struct error ignored;

    if (strcmp(mount->mnt_type, version == 1 ? "cgroup" : "cgroup2") != 0)
        return false;
    if (!controller)
        return true;
    if (version == 1)
        return hasmntopt(mount, controller) != NULL;

    AUTO_CLOSE int dir = folder_open(AT_FDCWD, mount->mnt_dir);
    if (file_read(dir, "cgroup.controllers", CGROUP_FILE_MAX, &list, &ignored) < 0)
        return false;
    for (char *item, *rest = (char *)list.data; (item = strsep(&rest, " \n"));) {
        if (strcmp(item, controller) == 0)
            return true;
    }
    return false;
}

/* Adds `mount` to the list unless it is there, so that controllers that are mounted together get
 * the same pointer. Returns NULL if memory runs out. */
static const char *remember(struct placement *placement, const char *mount)
{
    for (size_t i = 0; i < placement->mount_count; i++) {
        if (strcmp(placement->mounts[i], mount) == 0)
            return placement->mounts[i];
    }
    return placement->mounts[placement->mount_count++] = strdup(mount);
}

/* A host may have thousands of mounts, so this finds the mounts of all settings in one pass, and
 * stops as soon as it has them. */
static void find_mounts(struct placement *placement, FILE *table)
{
    const struct options *options = placement->options;
    size_t wanted = MAX(options->setting_count, 1), missing = wanted;

    for (const struct mntent *mount; missing && (mount = getmntent(table));) {
        for (size_t i = 0; i < wanted; i++) {
            const char *controller =
                options->setting_count ? options->settings[i].controller : NULL;

            if (!placement->mount_of[i] && offers(mount, options->cgroup_version, controller)) {
                placement->mount_of[i] = remember(placement, mount->mnt_dir);
                if (!placement->mount_of[i])
                    return;
                missing--;
            }
        }
    }
}

int placement_plan(struct placement *placement, const struct options *options, const char *name,
                   const char *mount_table, struct error *err)
{
    unsigned version = options->cgroup_version;

    placement->options = options;
    text_format(placement->path, sizeof placement->path, "%s/%s",
                options->parent_cgroup ? options->parent_cgroup : name,
                options->setting_count ? options->id : "");
    if (options->setting_count == 0 && version == 1)
        return 0;

    FILE *table = setmntent(mount_table, "re");
    if (!table)
        return error_errno(err, "cannot open %s", mount_table);
    find_mounts(placement, table);
    endmntent(table);

    for (size_t i = 0; i < options->setting_count; i++) {
        if (placement->mount_of[i])
            continue;
        error_record(err, ENOTSUP, "no cgroup v%u hierarchy has the controller \"%s\"", version,
                     options->settings[i].controller);
        return error_hint(err, "if this host has it on v%u, give --cgroup-version %u", 3 - version,
                          3 - version);
    }
    return placement->mount_of[0] ? 0 : error_set(err, ENOTSUP, "cgroup v2 is not mounted");
}

/* Copies the parent's cpuset into `dir` if its own is empty. On cgroup v1, a new cpuset has no
 * processors and no memory nodes, so it accepts no process, and its children cannot be given any.
 * Other hierarchies lack these files. */
static int inherit_cpuset(int dir, struct error *err)
{
    static const char *const files[] = {"cpuset.cpus", "cpuset.mems"};

    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        AUTO(blob_free) struct blob own = {0}, inherited = {0};
        char parents[32];

        if (file_read(dir, files[i], CGROUP_FILE_MAX, &own, err) < 0)
            return err->code == ENOENT ? 0 : -1;
        if (own.size > strlen("\n"))
            continue;
        text_format(parents, sizeof parents, "../%s", files[i]);
        TRY(file_read(dir, parents, CGROUP_FILE_MAX, &inherited, err));
        TRY(file_set(dir, files[i], (char *)inherited.data, err));
    }
    return 0;
}

static int prepare_ancestor(const struct placement *placement, int dir, struct error *err)
{
    const struct options *options = placement->options;

    if (options->cgroup_version == 1)
        return inherit_cpuset(dir, err);
    for (size_t i = 0; i < options->setting_count; i++) {
        if (delegation_enable(dir, options->settings[i].controller, err) == 0)
            continue;
        if (err->code == EBUSY)
            error_record_hint(err, "choose a --parent-cgroup with no processes in or above it");
        return -1;
    }
    return 0;
}

/* Creates the jail's cgroup and its ancestors, and returns a descriptor for the cgroup's
 * directory. */
static int make_path(const struct placement *placement, const char *mount, struct error *err)
{
    AUTO_CLOSE int dir = folder_open(AT_FDCWD, mount);
    char path[sizeof placement->path];

    if (dir < 0)
        return error_errno(err, "cannot open %s", mount);
    text_copy(path, sizeof path, placement->path);
    for (char *rest, *name = strtok_r(path, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        AUTO_CLOSE int parent = fd_take(&dir);

        TRY(prepare_ancestor(placement, parent, err));
        TRY(dir = folder_make(parent, name, 0755, err));
    }
    return fd_take(&dir);
}

/* The cpuset is inherited only after the settings are written, because the parent's whole set could
 * overlap that of an exclusive sibling. */
static int create_and_enter(const struct placement *placement, const char *mount, struct error *err)
{
    const struct options *options = placement->options;
    AUTO_CLOSE int dir = make_path(placement, mount, err);

    TRY(dir);
    for (size_t i = 0; i < options->setting_count; i++) {
        if (placement->mount_of[i] == mount)
            TRY(file_set(dir, options->settings[i].file, options->settings[i].value, err));
    }
    if (options->cgroup_version == 2)
        return file_set(dir, "cgroup.procs", "0", err);
    TRY(inherit_cpuset(dir, err));
    return file_set(dir, "tasks", "0", err);
}

/* If there are no settings, the jail enters the parent cgroup itself, which the caller may have
 * prepared for it. It is not an error if that cgroup does not exist. */
static int enter_parent(const struct placement *placement, const char *mount, struct error *err)
{
    char path[PATH_MAX];

    if (!text_format(path, sizeof path, "%s/%scgroup.procs", mount, placement->path))
        return error_set(err, ENAMETOOLONG, "the path is too long");
    if (file_set(AT_FDCWD, path, "0", err) == 0 || err->code == ENOENT)
        return 0;
    if (err->code == EBUSY)
        error_record_hint(err, "it hands controllers down; give a --cgroup to get one beneath it");
    return -1;
}

int placement_enter(const struct placement *placement, struct error *err)
{
    for (size_t i = 0; i < placement->mount_count; i++) {
        const char *mount = placement->mounts[i];

        if ((placement->options->setting_count ? create_and_enter(placement, mount, err)
                                               : enter_parent(placement, mount, err)) < 0)
            return error_wrap(err, "cannot enter the cgroup %.100s/%.150s", mount, placement->path);
    }
    return 0;
}

void placement_close(struct placement *placement)
{
    while (placement->mount_count)
        free(placement->mounts[--placement->mount_count]);
}

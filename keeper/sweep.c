#include "keeper/sweep.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"
#include "store/home.h"
#include "store/record.h"
#include "store/registry.h"

#define ENTRY_CGROUPS "cgroups"

int sweep_note_cgroup(int folder, const struct cgroup *cgroup, struct error *err)
{
    char list[sizeof cgroup->places] = "";

    for (unsigned i = 0; i < cgroup->count; i++)
        text_append(list, sizeof list, "%s\n", cgroup->places[i].path);
    return file_replace(folder, ENTRY_CGROUPS, list, strlen(list), err);
}

static int remove_cgroups(int folder, struct error *err)
{
    AUTO(blob_free) struct blob list = {0};

    if (file_read(folder, ENTRY_CGROUPS, 64 * KIB, &list, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    for (char *path, *rest = (char *)list.data; (path = strsep(&rest, "\n")) && path[0];)
        TRY(cgroup_remove(path, err));
    return 0;
}

void sweep_remove(int run, const char *id, int folder)
{
    struct error ignored;

    if (remove_cgroups(folder, &ignored) == 0)
        folder_remove(run, id, &ignored);
}

/* Files the record that a killed keeper has left. A keeper that ends normally has removed its
 * record. A draft may hold a record too, but has no keeper's socket. */
static void file_last_checkpoint(int folder)
{
    AUTO(record_free) struct record record = {0};

    if (folder_has(folder, ENTRY_KEEPER) && record_read(&record, folder)) {
        record_set_cause(&record, "its keeper was killed");
        record_file(&record, folder);
    }
}

static void remove_if_dead(int run, const char *id)
{
    AUTO_CLOSE int folder = sandbox_id_is_valid(id) ? folder_open(run, id) : -1;
    struct stat info;

    if (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) == 0 && fstat(folder, &info) == 0 &&
        info.st_nlink > 0) {
        file_last_checkpoint(folder);
        sweep_remove(run, id, folder);
    }
}

void sweep_folder(int run, char digit)
{
    AUTO(folder_close) DIR *listing = folder_list(run, ".");
    size_t seen = 0;

    for (const char *id; listing && (id = folder_next(listing)); seen++) {
        if (digit == SWEEP_ALL || seen < SWEEP_FEW || id[0] == digit)
            remove_if_dead(run, id);
    }
}

void sweep_home(char digit)
{
    AUTO_CLOSE int run = home_find(HOME_RUN);
    AUTO_CLOSE int disks = home_find(HOME_DISKS);

    sweep_folder(run, digit);
    sweep_folder(disks, digit);
}

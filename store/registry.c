#include "store/registry.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/io.h"
#include "base/text.h"
#include "store/home.h"
#include "store/record.h"

#define ENTRY_CGROUPS "cgroups"

int sandbox_id_make(struct sandbox_id *id, struct error *err)
{
    uint16_t words[8];

    if (io_random(words, sizeof words) < 0)
        return error_errno(err, "cannot make an id");
    text_format(id->text, sizeof id->text, "%04x%04x-%04x-4%03x-%04x-%04x%04x%04x", words[0],
                words[1], words[2], words[3] & 0x0fff, (words[4] & 0x3fff) | 0x8000, words[5],
                words[6], words[7]);
    return 0;
}

bool sandbox_id_is_valid(const char *text)
{
    return strspn(text, "0123456789abcdef-") == SANDBOX_ID_LENGTH && !text[SANDBOX_ID_LENGTH];
}

struct short_id sandbox_id_shorten(const char *id)
{
    struct short_id start;

    text_copy(start.text, sizeof start.text, id);
    return start;
}

/* A sweep can take the folder between its making and its locking. */
int registry_add(int run, const char *id, struct error *err)
{
    for (;;) {
        if (mkdirat(run, id, 0700) < 0)
            return error_errno(err, "cannot make the sandbox's folder");

        AUTO_CLOSE int folder = folder_open(run, id);
        if (folder >= 0 && flock(folder, LOCK_EX) == 0 && faccessat(run, id, F_OK, 0) == 0)
            return fd_take(&folder);
        if (errno != ENOENT) {
            error_record_errno(err, "cannot lock the sandbox's folder");
            unlinkat(run, id, AT_REMOVEDIR);
            return -1;
        }
    }
}

int registry_note_cgroup(int folder, const struct cgroup *cgroup, struct error *err)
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

void registry_remove(int run, const char *id, int folder)
{
    struct error ignored;

    if (remove_cgroups(folder, &ignored) == 0)
        folder_remove(run, id, &ignored);
}

/* A keeper that ends in good order has taken its record away. A draft has no keeper's socket. */
static void file_last_checkpoint(int folder, const char *id)
{
    AUTO_JSON *record = faccessat(folder, ENTRY_KEEPER, F_OK, 0) < 0 ? NULL : record_read(folder);

    if (record) {
        record_set_cause(record, "its keeper was killed");
        record_file(record, id, folder);
    }
}

static void remove_if_dead(int run, const char *id)
{
    AUTO_CLOSE int folder = sandbox_id_is_valid(id) ? folder_open(run, id) : -1;
    struct stat info;

    if (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) == 0 && fstat(folder, &info) == 0 &&
        info.st_nlink > 0) {
        file_last_checkpoint(folder, id);
        registry_remove(run, id, folder);
    }
}

static void sweep(int run, size_t first, char digit)
{
    AUTO(folder_close) DIR *listing = folder_list(run, ".");
    size_t seen = 0;

    for (const char *id; listing && (id = folder_next(listing)); seen++) {
        if (seen < first || id[0] == digit)
            remove_if_dead(run, id);
    }
}

void registry_sweep(int run)
{
    sweep(run, SIZE_MAX, '\0');
}

void registry_sweep_some(int run, char digit)
{
    sweep(run, REGISTRY_FEW, digit);
}

static void add_matches(json_t *found, enum home_folder store, const char *prefix,
                        struct sandbox_id *id)
{
    AUTO_CLOSE int dir = home_find(store);
    AUTO(folder_close) DIR *listing = folder_list(dir, ".");

    for (const char *name; listing && (name = folder_next(listing));) {
        if (strncasecmp(name, prefix, strlen(prefix)) == 0 && sandbox_id_is_valid(name)) {
            text_copy(id->text, sizeof id->text, name);
            json_object_set_new(found, name, json_true());
        }
    }
}

int registry_resolve(const char *prefix, struct sandbox_id *id, struct error *err)
{
    if (!prefix[0])
        return error_set(err, EINVAL, "the sandbox's id is empty");
    if (sandbox_id_is_valid(prefix)) {
        text_copy(id->text, sizeof id->text, prefix);
        return 0;
    }

    AUTO_JSON *matches = json_object();
    add_matches(matches, HOME_RUN, prefix, id);
    add_matches(matches, HOME_PERSISTENT, prefix, id);
    add_matches(matches, HOME_HIBERNATED, prefix, id);

    size_t found = json_object_size(matches);
    if (found == 1)
        return 0;
    if (found == 0)
        error_record(err, ENOENT, "there is no sandbox \"%.64s\"", prefix);
    else
        error_record(err, EINVAL, "%zu sandboxes have an id that starts \"%s\"", found, prefix);
    return error_hint(err, "\"dayfly ls\" lists those that are alive");
}

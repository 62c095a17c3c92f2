#include "sandbox/snapshots.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/folder.h"
#include "base/text.h"
#include "sandbox/sandbox.h"

static int explain(const char *name, struct error *err)
{
    if (err->code != ENOENT)
        return error_wrap(err, "snapshot \"%s\"", name);
    error_record(err, ENOENT, "there is no snapshot \"%s\"", name);
    return error_hint(err, "\"dayfly snapshot ls\" lists them");
}

static int open_store(const char *name, struct error *err)
{
    TRY(home_check_name(name, "snapshot", err));
    return home_open(HOME_SNAPSHOTS, err);
}

static int open_named(struct snapshot *snapshot, struct manifest *manifest, const char *name,
                      bool only_disk, struct error *err)
{
    AUTO_CLOSE int store = open_store(name, err);
    char path[PATH_MAX];

    TRY(store);
    home_path(HOME_SNAPSHOTS, path);
    text_append(path, sizeof path, "/%s", name);

    AUTO_CLOSE int folder = folder_open(store, name);
    if (folder < 0) {
        error_record_errno(err, "cannot open %s", path);
    } else if (manifest_read(manifest, folder, err) < 0) {
        err->code = err->code == ENOENT ? EBADMSG : err->code;
        error_record_context(err, "%s", path);
    } else if ((only_disk ? stored_open_disk : stored_open)(snapshot, manifest, folder, path,
                                                            err) == 0) {
        return 0;
    }
    return explain(name, err);
}

int named_open(struct snapshot *snapshot, struct manifest *manifest, const char *name,
               struct error *err)
{
    return open_named(snapshot, manifest, name, false, err);
}

int named_open_disk(struct snapshot *snapshot, struct manifest *manifest, const char *name,
                    struct error *err)
{
    return open_named(snapshot, manifest, name, true, err);
}

int dayfly_snapshot_create(dayfly_sandbox *sandbox, const char *name)
{
    struct error *err = last_error();
    AUTO_CLOSE int store = open_store(name, err);
    AUTO_JSON *answer = NULL;

    TRY(store);
    if (faccessat(store, name, F_OK, 0) < 0) {
        answer = sandbox_ask(sandbox, json_pack("{ss ss}", "op", "snapshot", "name", name),
                             &(struct fd_list){{store}, 1}, NULL, NEVER, err);
        if (answer || err->code != EEXIST)
            return answer ? 0 : error_wrap(err, "cannot take snapshot \"%s\"", name);
    }
    error_record(err, EEXIST, "there is a snapshot \"%s\" already", name);
    return error_hint(err, "choose another name, or run \"dayfly snapshot rm %s\"", name);
}

int dayfly_snapshot_remove(const char *name)
{
    struct error *err = last_error();
    AUTO_CLOSE int store = open_store(name, err);
    TRY(store);
    AUTO_CLOSE int disks = home_open(HOME_DISKS, err);
    TRY(disks);

    return stored_remove(disks, store, name, err) < 0 ? explain(name, err) : 0;
}

static int report_one(int store, const char *name, dayfly_snapshot_fn *report, void *context)
{
    AUTO(manifest_free) struct manifest read = {0};
    AUTO_CLOSE int folder = folder_open(store, name);
    struct dayfly_snapshot_info info = {name, "", ""};

    if (folder < 0)
        return 0;
    if (manifest_read(&read, folder, &(struct error){0}) == 0)
        info = (struct dayfly_snapshot_info){name,          read.template_name, read.source,
                                             read.taken,    read.cpus,          read.memory_mib,
                                             read.disk_mib, read.layer_bytes};
    return report(context, &info);
}

int dayfly_snapshot_list(dayfly_snapshot_fn *report, void *context)
{
    struct error *err = last_error();
    AUTO_CLOSE int store = home_open(HOME_SNAPSHOTS, err);
    AUTO(home_listing_free) struct home_listing listing = {0};

    TRY(store);
    TRY(home_list(&listing, store, "snapshots", err));
    for (int i = 0; i < listing.count; i++)
        TRY(api_check_callback(report_one(store, listing.entries[i]->d_name, report, context),
                               err));
    return 0;
}

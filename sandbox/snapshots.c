#include "sandbox/snapshots.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "sandbox/sandbox.h"

int dayfly_snapshot_create(dayfly_sandbox *sandbox, const char *name)
{
    struct error *err = last_error();
    AUTO_CLOSE int store = named_open_store(name, err);

    TRY(store);
    if (!folder_has(store, name)) {
        struct keeper_call call = {
            "snapshot", json_pack("{ss}", "name", name), {{store}, 1}, .timeout_ms = UINT64_MAX};

        if (sandbox_tell(sandbox, call, err) == 0)
            return 0;
        if (err->code != EEXIST)
            return error_wrap(err, "cannot take snapshot \"%s\"", name);
    }
    error_record(err, EEXIST, "there is a snapshot \"%s\" already", name);
    return error_hint(err, "choose another name, or run \"dayfly snapshot rm %s\"", name);
}

int dayfly_snapshot_remove(const char *name)
{
    struct error *err = last_error();
    AUTO_CLOSE int store = named_open_store(name, err);
    TRY(store);
    AUTO_CLOSE int disks = home_open(HOME_DISKS, err);
    TRY(disks);

    return stored_remove(disks, store, name, err) < 0 ? named_explain(name, err) : 0;
}

static int report_one(int store, const char *name, dayfly_snapshot_fn *report, void *context)
{
    AUTO(manifest_free) struct manifest read = {0};
    AUTO_CLOSE int folder = folder_open(store, name);
    struct dayfly_snapshot_info info = {name, "", ""};

    if (folder < 0)
        return 0;
    if (manifest_read(&read, folder, &(struct error){0}) == 0)
        info = (struct dayfly_snapshot_info){
            name,           read.spec.template_name, read.source,        read.taken,
            read.spec.cpus, read.spec.memory_mib,    read.spec.disk_mib, read.layer_bytes};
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

void open_snapshot_close(dayfly_snapshot *snapshot)
{
    transfer_close(&snapshot->loan);
    snapshot_close(&snapshot->files);
    draft_folder_close(&snapshot->draft);
    fd_close(&snapshot->draft.disks);
}

void dayfly_snapshot_close(dayfly_snapshot *snapshot)
{
    if (snapshot)
        open_snapshot_close(snapshot);
    free(snapshot);
}

int snapshot_capture(dayfly_snapshot *snapshot, dayfly_sandbox *sandbox, enum capture_use use,
                     struct error *err)
{
    AUTO(fd_list_close) struct fd_list files = {0};
    struct keeper_call call = {"fork", json_pack("{sb}", "for_children", use == CAPTURE_TO_START),
                               .answer_fds = &files, .timeout_ms = UINT64_MAX};
    AUTO_JSON *answer = sandbox_ask(sandbox, call, err);

    TRY(answer ? snapshot_receive(&snapshot->files, answer, &files, err) : -1);
    sandbox->guest_requests++;
    snapshot->paused_for = json_get_integer(answer, "pause_ns");
    return 0;
}

dayfly_snapshot *snapshot_hand_out(dayfly_snapshot *snapshot, int result)
{
    dayfly_snapshot *handle = result < 0 ? NULL : api_allocate(sizeof *handle);

    if (handle)
        *handle = *snapshot;
    else
        open_snapshot_close(snapshot);
    return handle;
}

dayfly_snapshot *dayfly_snapshot_capture(dayfly_sandbox *sandbox)
{
    dayfly_snapshot snapshot = OPEN_SNAPSHOT_INIT;

    return snapshot_hand_out(&snapshot,
                             snapshot_capture(&snapshot, sandbox, CAPTURE_TO_READ, last_error()));
}

/* Whoever wrote a pulled manifest chose its lineage, so only names and ids are believed. */
static void check_lineage(struct lineage *lineage, const char *url)
{
    const char *name = lineage->snapshot[0] ? lineage->snapshot : strrchr(url, '/') + 1;
    struct lineage checked = {0};

    if (sandbox_id_is_valid(lineage->parent.text) && sandbox_id_is_valid(lineage->fork.text))
        checked = (struct lineage){lineage->parent, lineage->fork};
    else if (text_is_name(name, HOME_NAME_MAX, "._-"))
        text_copy(checked.snapshot, sizeof checked.snapshot, name);
    *lineage = checked;
}

int snapshot_open(dayfly_snapshot *snapshot, const char *name_or_url, enum stored_part part,
                  const struct dayfly_transfer_options *options, struct progress progress,
                  json_t *change, struct error *err)
{
    AUTO(transfer_close) struct transfer_client client = TRANSFER_CLIENT_INIT;
    AUTO(manifest_free) struct manifest manifest = {0};
    struct lineage *lineage = &snapshot->files.spec.lineage;

    if (!name_or_url || !location_is_url(name_or_url)) {
        TRY(named_open(&snapshot->files, &manifest, name_or_url, part, err));
        *lineage = (struct lineage){0};
        text_copy(lineage->snapshot, sizeof lineage->snapshot, name_or_url);
        return 0;
    }
    TRY(transfer_configure(&client, options, err));
    if (!client.progress.report)
        client.progress = progress;
    TRY(snapshot_pull(snapshot, name_or_url, &client, change, err));
    check_lineage(lineage, name_or_url);
    return 0;
}

dayfly_snapshot *dayfly_snapshot_open(const char *name_or_url,
                                      const struct dayfly_transfer_options *options)
{
    dayfly_snapshot snapshot = OPEN_SNAPSHOT_INIT;

    return snapshot_hand_out(&snapshot, snapshot_open(&snapshot, name_or_url, STORED_WHOLE, options,
                                                      (struct progress){0}, NULL, last_error()));
}

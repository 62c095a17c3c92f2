/* Sending snapshots to other hosts, and receiving them. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "net/policy.h"
#include "sandbox/sanitize.h"
#include "sandbox/snapshots.h"
#include "sandbox/transfer/download.h"
#include "sandbox/transfer/kinds.h"
#include "sandbox/transfer/local_files.h"
#include "store/nameless.h"

static int add_stack(struct upload *upload, const char *stack, const struct fd_list *files,
                     struct error *err)
{
    for (size_t i = 0; i < files->count; i++)
        TRY(upload_add(upload, stored_name_in_stack(stack, i).text, files->fds[i], err));
    return 0;
}

static int pack(struct upload *upload, const char *name, const struct snapshot *snapshot,
                json_t *manifest, struct error *err)
{
    AUTO_CLOSE int text = nameless_make_in_memory(err);

    TRY(text);
    if (json_dumpfd(manifest, text, JSON_COMPACT) < 0)
        return error_errno(err, "cannot write " STORED_MANIFEST);
    upload_begin(upload, BUNDLE_SNAPSHOT, name, json_get_string(manifest, "template"));
    TRY(upload_add(upload, STORED_MANIFEST, text, err));
    TRY(upload_add(upload, "state", snapshot->state, err));
    TRY(add_stack(upload, "memory", &snapshot->memory, err));
    return add_stack(upload, "disk", &snapshot->disk, err);
}

static int pack_named(struct upload *upload, const char *name, const struct progress *progress,
                      struct error *err)
{
    AUTO(snapshot_close) struct snapshot snapshot = SNAPSHOT_INIT;
    AUTO(manifest_free) struct manifest manifest = {0};

    TRY(named_open(&snapshot, &manifest, name, STORED_WHOLE, err));
    TRY(sanitize_outgoing(&manifest, progress, err));
    return pack(upload, name, &snapshot, manifest.document, err);
}

/* True if the file belongs to the template. The image at the bottom of a stack always does, even if
 * the template has been rebuilt since. */
static bool is_of_template(const struct upload *upload, size_t number)
{
    const char *name = upload->bundle.files[number].name;
    AUTO_CLOSE int seed = local_files_open_seed(&upload->bundle, name);
    const char *ending = strchr(name, '.');

    return (ending && strcmp(ending, ".0") == 0) || file_is_same(seed, upload->fds.fds[number]);
}

int dayfly_snapshot_lend(dayfly_snapshot *snapshot, const char *source, const char *url,
                         const struct dayfly_transfer_options *options)
{
    AUTO(upload_close) struct upload upload = {0};
    struct error *err = last_error();

    if (snapshot->loan.socket >= 0 || !source || !sandbox_id_is_valid(source))
        return error_set(err, EINVAL,
                         "the snapshot is lent already, or its source is no sandbox's id");
    TRY(transfer_configure(&snapshot->loan, options, err));
    if (!snapshot->loan.key.digits[0])
        return error_set(err, ENOKEY,
                         "a snapshot is lent with its whole policy, so that needs a key");
    TRY(location_parse(&snapshot->loan.location, url, NULL, err));

    AUTO_JSON *manifest =
        stored_describe(&snapshot->files, (struct origin){source, clock_date()}, err);
    TRY(manifest ? pack(&upload, "fork", &snapshot->files, manifest, err) : -1);
    for (size_t i = 0; i < upload.bundle.count; i++) {
        struct bundle_file *file = &upload.bundle.files[i];

        file->plain = is_of_template(&upload, i);
        file->private = !file->plain;
    }
    return upload_send(&upload, &snapshot->loan, err);
}

/* Applies this host's own checks, so that a snapshot cannot bring in settings that a create would
 * refuse. */
static int check_manifest(const struct manifest *manifest, struct error *err)
{
    AUTO(policy_free) struct policy policy = {0};
    const char *key;
    json_t *value;

    TRY(home_check_name(manifest->spec.template_name, "template", err));
    if (!sandbox_id_is_valid(manifest->source))
        return error_set(err, EINVAL, "its source is no sandbox's id");
    if (json_object_get(manifest->policy, "pool"))
        return error_set(err, EINVAL, "its policy would choose this host's addresses");
    json_object_foreach (manifest->spec.labels, key, value)
        TRY(label_check(key, json_string_value(value), err));
    TRY(labels_check_count(manifest->spec.labels, err));
    return policy_load(&policy, manifest->policy, err) < 0 ? error_wrap(err, "its policy") : 0;
}

/* The downloaded manifest may be a hard link to another snapshot's, so it is replaced and not
 * written in place. */
static int sanitize(int draft, struct manifest *manifest, json_t *change,
                    const struct progress *progress, struct error *err)
{
    int changed = sanitize_incoming(manifest, change, progress, err);

    if (changed <= 0)
        return changed;
    if (unlinkat(draft, STORED_MANIFEST, 0) < 0)
        return error_errno(err, "cannot replace " STORED_MANIFEST);
    return manifest_write(manifest->document, draft, STORED_MANIFEST, err);
}

static int check_files(dayfly_snapshot *snapshot, const struct bundle *bundle,
                       const struct transfer_client *client, json_t *change, struct error *err)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    struct snapshot *files = &snapshot->files;
    int draft = snapshot->draft.fd;

    TRY(manifest_read(&manifest, draft, err));
    TRY(check_manifest(&manifest, err));
    if (!(client->flags & DAYFLY_TRANSFER_TRUST))
        TRY(sanitize(draft, &manifest, change, &client->progress, err));
    TRY(stored_open(files, &manifest, draft, bundle->name, STORED_WHOLE, err));
    if (2 + files->memory.count + files->disk.count != bundle->count)
        return error_set(err, EINVAL, "it has files that " STORED_MANIFEST " does not list");
    return 0;
}

static int receive(dayfly_snapshot *snapshot, const struct bundle *bundle,
                   struct transfer_client *client, json_t *change, struct error *err)
{
    int disks = home_open(HOME_DISKS, err);

    TRY(disks);
    TRY(draft_folder_open(&snapshot->draft, disks, err));
    TRY(download_fill(bundle, client, snapshot->draft.fd, err));
    return check_files(snapshot, bundle, client, change, err) < 0 ? download_refuse(err) : 0;
}

int snapshot_pull(dayfly_snapshot *snapshot, const char *url, struct transfer_client *client,
                  json_t *change, struct error *err)
{
    struct bundle bundle;

    TRY(location_parse(&client->location, url, NULL, err));
    if (download_open(&bundle, BUNDLE_SNAPSHOT, client, err) < 0 ||
        receive(snapshot, &bundle, client, change, err) < 0)
        return error_wrap(err, "cannot pull %s", client->location.url);
    return 0;
}

static int receive_named(const struct bundle *bundle, struct transfer_client *client,
                         const char *name, struct error *err)
{
    AUTO(open_snapshot_close) dayfly_snapshot snapshot = OPEN_SNAPSHOT_INIT;
    AUTO_CLOSE int store = home_open(HOME_SNAPSHOTS, err);

    TRY(store);
    if (!folder_has(store, name)) {
        TRY(receive(&snapshot, bundle, client, NULL, err));
        TRY(download_sync(bundle, snapshot.draft.fd, err));
        if (stored_move_in(&snapshot.draft, store, name, err) == 0)
            return 0;
        if (err->code != EEXIST)
            return -1;
    }
    error_record(err, EEXIST, "there is a snapshot \"%s\" already", name);
    return error_hint(err, "choose another with --name, or run \"dayfly snapshot rm %s\"", name);
}

const struct kind kind_of_snapshots = {BUNDLE_SNAPSHOT, pack_named, receive_named};

#include "sandbox/transfer/snapshots.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "net/policy.h"
#include "sandbox/overrides.h"
#include "sandbox/snapshots.h"
#include "sandbox/transfer/download.h"
#include "sandbox/transfer/kinds.h"
#include "sandbox/transfer/local_files.h"
#include "sandbox/transfer/sanitize.h"
#include "sandbox/transfer/upload.h"
#include "store/location.h"
#include "store/nameless.h"
#include "store/stored.h"

static struct bundle_key loan_key;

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
    upload_begin(upload, BUNDLE_SNAPSHOT, name,
                 json_string_value(json_object_get(manifest, "template")));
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

    TRY(named_open(&snapshot, &manifest, name, err));
    TRY(sanitize_outgoing(&manifest, progress, err));
    return pack(upload, name, &snapshot, manifest.document, err);
}

/* An image is a template's even if that has been built anew since. */
static bool is_of_template(const struct upload *upload, size_t number)
{
    const char *name = upload->bundle.files[number].name;
    AUTO_CLOSE int seed = local_files_open_seed(&upload->bundle, name);
    const char *ending = strchr(name, '.');

    return (ending && strcmp(ending, ".0") == 0) || file_is_same(seed, upload->fds.fds[number]);
}

void snapshot_set_loan_key(const struct bundle_key *key)
{
    loan_key = *key;
}

int snapshot_lend(const struct snapshot *snapshot, const char *source, const char *url, bool repair,
                  struct transfer_client *client, struct error *err)
{
    AUTO(upload_close) struct upload upload = {0};
    AUTO_JSON *history =
        json_pack("{ss sI si}", "source", source, "created",
                  (json_int_t)(clock_ns(CLOCK_REALTIME) / NS_PER_SECOND), "ttl_ms", 0);
    AUTO_JSON *manifest = stored_describe(snapshot, history, err);

    if (!manifest)
        return -1;
    if (!loan_key.digits[0])
        return error_set(err, ENOKEY, "this node does not have the cluster's key");
    TRY(pack(&upload, "fork", snapshot, manifest, err));
    for (size_t i = 0; i < upload.bundle.count; i++) {
        struct bundle_file *file = &upload.bundle.files[i];

        file->plain = is_of_template(&upload, i);
        file->private = !file->plain;
    }
    return upload_send(&upload, client, (struct route){url, .key = loan_key}, repair, err);
}

/* What this host would not have let a sandbox have must not come in by a snapshot. */
static int check_manifest(const struct manifest *manifest, struct error *err)
{
    AUTO(policy_free) struct policy policy = {0};

    TRY(home_check_name(manifest->template_name, "template", err));
    if (!sandbox_id_is_valid(manifest->source))
        return error_set(err, EINVAL, "its source is no sandbox's id");
    if (json_object_get(manifest->policy, "pool"))
        return error_set(err, EINVAL, "its policy would choose this host's addresses");
    TRY(labels_check(manifest->labels, err));
    return policy_load(&policy, manifest->policy, err) < 0 ? error_wrap(err, "its policy") : 0;
}

/* The manifest that came may be a link to another snapshot's, so it is not written in place. */
static int sanitize(const struct pulled_snapshot *pulled, struct manifest *manifest,
                    const struct progress *progress, struct error *err)
{
    int changed = sanitize_incoming(manifest, pulled->change, progress, err);

    if (changed <= 0)
        return changed;
    if (unlinkat(pulled->draft, STORED_MANIFEST, 0) < 0)
        return error_errno(err, "cannot replace " STORED_MANIFEST);
    return manifest_write(manifest->document, pulled->draft, STORED_MANIFEST, err);
}

static int check_files(struct pulled_snapshot *pulled, const struct bundle *bundle,
                       const struct progress *progress, struct error *err)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    struct snapshot *snapshot = &pulled->snapshot;

    TRY(manifest_read(&manifest, pulled->draft, err));
    TRY(check_manifest(&manifest, err));
    TRY(pulled->is_trusted ? 0 : sanitize(pulled, &manifest, progress, err));
    TRY(stored_open(snapshot, &manifest, pulled->draft, bundle->name, err));
    if (2 + snapshot->memory.count + snapshot->disk.count != bundle->count)
        return error_set(err, EINVAL, "it has files that " STORED_MANIFEST " does not list");
    return 0;
}

static int receive(struct pulled_snapshot *pulled, const struct bundle *bundle,
                   struct transfer_client *client, struct error *err)
{
    TRY(pulled->disks = home_open(HOME_DISKS, err));
    TRY(sandbox_id_make(&pulled->place, err));
    TRY(pulled->draft = registry_add(pulled->disks, pulled->place.text, err));
    TRY(download_fill(bundle, client, pulled->draft, err));
    return check_files(pulled, bundle, &client->progress, err) < 0 ? download_refuse(err) : 0;
}

int snapshot_pull(struct pulled_snapshot *pulled, const char *url, const struct progress *progress,
                  struct error *err)
{
    AUTO(transfer_close) struct transfer_client client = TRANSFER_CLIENT_INIT;
    struct location location;
    struct bundle bundle;

    client.progress = *progress;
    if (loan_key.digits[0]) {
        pulled->key = loan_key;
        pulled->is_trusted = true;
    }
    TRY(location_parse(&location, url, NULL, err));

    struct route route = {location.url, .key = pulled->key};
    if (download_open(&bundle, BUNDLE_SNAPSHOT, &client, route, err) < 0 ||
        receive(pulled, &bundle, &client, err) < 0)
        return error_wrap(err, "cannot pull %s", location.url);
    return 0;
}

void pulled_snapshot_close(struct pulled_snapshot *pulled)
{
    snapshot_close(&pulled->snapshot);
    if (pulled->draft >= 0)
        registry_remove(pulled->disks, pulled->place.text, pulled->draft);
    fd_close(&pulled->draft);
    fd_close(&pulled->disks);
}

static int receive_named(const struct bundle *bundle, struct transfer_client *client,
                         const char *name, bool is_trusted, struct error *err)
{
    AUTO(pulled_snapshot_close) struct pulled_snapshot pulled = PULLED_SNAPSHOT_INIT;
    AUTO_CLOSE int store = home_open(HOME_SNAPSHOTS, err);

    TRY(store);
    pulled.is_trusted = is_trusted;
    if (faccessat(store, name, F_OK, 0) < 0) {
        TRY(receive(&pulled, bundle, client, err));
        TRY(download_sync(bundle, pulled.draft, err));
        if (stored_move_in(pulled.disks, pulled.place.text, store, name, err) == 0) {
            fd_close(&pulled.draft);
            return 0;
        }
        if (err->code != EEXIST)
            return -1;
    }
    error_record(err, EEXIST, "there is a snapshot \"%s\" already", name);
    return error_hint(err, "choose another with --name, or run \"dayfly snapshot rm %s\"", name);
}

const struct kind kind_of_snapshots = {BUNDLE_SNAPSHOT, pack_named, receive_named};

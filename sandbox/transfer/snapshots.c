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

static struct parcel_key loan_key;

static int add_stack(struct departure *departure, const char *stack, const struct fd_list *files,
                     struct error *err)
{
    for (size_t i = 0; i < files->count; i++)
        TRY(departure_add(departure, stored_name_in_stack(stack, i).text, files->fds[i], err));
    return 0;
}

static int pack(struct departure *departure, const char *name, const struct snapshot *snapshot,
                json_t *manifest, struct error *err)
{
    AUTO_CLOSE int text = nameless_make_in_memory(err);

    TRY(text);
    if (json_dumpfd(manifest, text, JSON_COMPACT) < 0)
        return error_errno(err, "cannot write " STORED_MANIFEST);
    departure_begin(departure, PARCEL_SNAPSHOT, name,
                    json_string_value(json_object_get(manifest, "template")));
    TRY(departure_add(departure, STORED_MANIFEST, text, err));
    TRY(departure_add(departure, "state", snapshot->state, err));
    TRY(add_stack(departure, "memory", &snapshot->memory, err));
    return add_stack(departure, "disk", &snapshot->disk, err);
}

static int pack_named(struct departure *departure, const char *name,
                      const struct progress *progress, struct error *err)
{
    AUTO(snapshot_close) struct snapshot snapshot = SNAPSHOT_INIT;
    AUTO(manifest_free) struct manifest manifest = {0};

    TRY(named_open(&snapshot, &manifest, name, err));
    TRY(sanitize_departure(&manifest, progress, err));
    return pack(departure, name, &snapshot, manifest.document, err);
}

/* An image is a template's even if that has been built anew since. */
static bool is_of_template(const struct departure *departure, size_t number)
{
    const char *name = departure->parcel.files[number].name;
    AUTO_CLOSE int kin = holdings_open_kin(&departure->parcel, name);
    const char *ending = strchr(name, '.');

    return (ending && strcmp(ending, ".0") == 0) || file_is_same(kin, departure->fds.fds[number]);
}

void snapshot_set_loan_key(const struct parcel_key *key)
{
    loan_key = *key;
}

int snapshot_lend(const struct snapshot *snapshot, const char *source, const char *url, bool repair,
                  struct courier *courier, struct error *err)
{
    AUTO(departure_close) struct departure departure = {0};
    AUTO_JSON *history =
        json_pack("{ss sI si}", "source", source, "created",
                  (json_int_t)(clock_ns(CLOCK_REALTIME) / NS_PER_SECOND), "ttl_ms", 0);
    AUTO_JSON *manifest = stored_describe(snapshot, history, err);

    if (!manifest)
        return -1;
    if (!loan_key.digits[0])
        return error_set(err, ENOKEY, "this node does not have the cluster's key");
    TRY(pack(&departure, "fork", snapshot, manifest, err));
    for (size_t i = 0; i < departure.parcel.count; i++) {
        struct parcel_file *file = &departure.parcel.files[i];

        file->plain = is_of_template(&departure, i);
        file->private = !file->plain;
    }
    return departure_send(&departure, courier, (struct route){url, .key = loan_key}, repair, err);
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
    TRY(wishes_check_labels(manifest->labels, err));
    return policy_load(&policy, manifest->policy, err) < 0 ? error_wrap(err, "its policy") : 0;
}

/* The manifest that came may be a link to another snapshot's, so it is not written in place. */
static int sanitize(const struct visitor *visitor, struct manifest *manifest,
                    const struct progress *progress, struct error *err)
{
    int changed = sanitize_arrival(manifest, visitor->change, progress, err);

    if (changed <= 0)
        return changed;
    if (unlinkat(visitor->draft, STORED_MANIFEST, 0) < 0)
        return error_errno(err, "cannot replace " STORED_MANIFEST);
    return manifest_write(manifest->document, visitor->draft, STORED_MANIFEST, err);
}

static int check_arrival(struct visitor *visitor, const struct parcel *parcel,
                         const struct progress *progress, struct error *err)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    struct snapshot *snapshot = &visitor->snapshot;

    TRY(manifest_read(&manifest, visitor->draft, err));
    TRY(check_manifest(&manifest, err));
    TRY(visitor->is_trusted ? 0 : sanitize(visitor, &manifest, progress, err));
    TRY(stored_open(snapshot, &manifest, visitor->draft, parcel->name, err));
    if (2 + snapshot->memory.count + snapshot->disk.count != parcel->count)
        return error_set(err, EINVAL, "it has files that " STORED_MANIFEST " does not list");
    return 0;
}

static int receive(struct visitor *visitor, const struct parcel *parcel, struct courier *courier,
                   struct error *err)
{
    TRY(visitor->disks = home_open(HOME_DISKS, err));
    TRY(sandbox_id_make(&visitor->place, err));
    TRY(visitor->draft = registry_add(visitor->disks, visitor->place.text, err));
    TRY(arrival_fill(parcel, courier, visitor->draft, err));
    return check_arrival(visitor, parcel, &courier->progress, err) < 0 ? arrival_refuse(err) : 0;
}

int visitor_pull(struct visitor *visitor, const char *url, const struct progress *progress,
                 struct error *err)
{
    AUTO(courier_close) struct courier courier = COURIER_INIT;
    struct location location;
    struct parcel parcel;

    courier.progress = *progress;
    if (loan_key.digits[0]) {
        visitor->key = loan_key;
        visitor->is_trusted = true;
    }
    TRY(location_parse(&location, url, NULL, err));

    struct route route = {location.url, .key = visitor->key};
    if (arrival_open(&parcel, PARCEL_SNAPSHOT, &courier, route, err) < 0 ||
        receive(visitor, &parcel, &courier, err) < 0)
        return error_wrap(err, "cannot pull %s", location.url);
    return 0;
}

void visitor_close(struct visitor *visitor)
{
    snapshot_close(&visitor->snapshot);
    if (visitor->draft >= 0)
        registry_remove(visitor->disks, visitor->place.text, visitor->draft);
    fd_close(&visitor->draft);
    fd_close(&visitor->disks);
}

static int receive_named(const struct parcel *parcel, struct courier *courier, const char *name,
                         bool is_trusted, struct error *err)
{
    AUTO(visitor_close) struct visitor visitor = VISITOR_INIT;
    AUTO_CLOSE int store = home_open(HOME_SNAPSHOTS, err);

    TRY(store);
    visitor.is_trusted = is_trusted;
    if (faccessat(store, name, F_OK, 0) < 0) {
        TRY(receive(&visitor, parcel, courier, err));
        TRY(arrival_sync(parcel, visitor.draft, err));
        if (stored_move_in(visitor.disks, visitor.place.text, store, name, err) == 0) {
            fd_close(&visitor.draft);
            return 0;
        }
        if (err->code != EEXIST)
            return -1;
    }
    error_record(err, EEXIST, "there is a snapshot \"%s\" already", name);
    return error_hint(err, "choose another with --name, or run \"dayfly snapshot rm %s\"", name);
}

const struct kind kind_of_snapshots = {PARCEL_SNAPSHOT, pack_named, receive_named};

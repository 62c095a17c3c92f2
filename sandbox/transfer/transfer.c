/* The public functions that move snapshots and templates. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "sandbox/transfer/download.h"
#include "sandbox/transfer/kinds.h"
#include "sandbox/transfer/sanitize.h"
#include "store/location.h"

struct transfer {
    const struct kind *kind;
    bool sends, streams;
    const char *name, *url;
    int stream;

    bool repair, is_trusted;
    struct bundle_key key;
    struct location location;
    struct transfer_client client;
};

static struct route route_of(const struct transfer *transfer)
{
    return (struct route){transfer->streams ? NULL : transfer->location.url, transfer->stream,
                          .key = transfer->key};
}

static int send_away(struct transfer *transfer, struct error *err)
{
    AUTO(upload_close) struct upload upload = {0};

    TRY(transfer->kind->pack(&upload, transfer->name, &transfer->client.progress, err));
    return upload_send(&upload, &transfer->client, route_of(transfer), transfer->repair, err);
}

/* It keeps the name that it has where it comes from. */
static int bring_in(struct transfer *transfer, struct error *err)
{
    struct transfer_client *client = &transfer->client;
    struct bundle bundle;

    TRY(download_open(&bundle, transfer->kind->number, client, route_of(transfer), err));
    text_copy(client->tally.name, sizeof client->tally.name,
              transfer->name ?: (transfer->streams ? bundle.name : transfer->location.name));
    if (bundle.kind == BUNDLE_SNAPSHOT && !transfer->name && !transfer->is_trusted)
        TRY(sanitize_check_name(client->tally.name, err));
    return transfer->kind->receive(&bundle, client, client->tally.name, transfer->is_trusted, err);
}

static int check_arguments(struct transfer *transfer, const struct dayfly_transfer_options *given,
                           struct error *err)
{
    struct dayfly_transfer_options options;

    TRY(api_read_options(&options, sizeof options, given, err));
    TRY(api_check_flags(options.flags, DAYFLY_TRANSFER_REPAIR | DAYFLY_TRANSFER_TRUST, err));
    TRY(key_file_read(&transfer->key, options.key_file, err));
    transfer->is_trusted = options.flags & DAYFLY_TRANSFER_TRUST;
    transfer->repair = options.flags & DAYFLY_TRANSFER_REPAIR;
    transfer->client.progress = (struct progress){options.progress, options.context};
    if (transfer->sends || transfer->name)
        TRY(home_check_name(transfer->name, bundle_kinds[transfer->kind->number], err));
    if (transfer->streams)
        return fcntl(transfer->stream, F_GETFD) < 0 ? error_errno(err, "the stream") : 0;
    return location_parse(&transfer->location, transfer->url,
                          transfer->sends ? transfer->name : NULL, err);
}

static int run(struct transfer transfer, const struct dayfly_transfer_options *options,
               struct dayfly_transfer_result *result)
{
    static const char *const verbs[2][2] = {{"pull", "push to"},
                                            {"import the stream", "export the stream"}};
    struct dayfly_transfer_result *tally = &transfer.client.tally;
    struct error *err = last_error();

    transfer.client = (struct transfer_client)TRANSFER_CLIENT_INIT;
    tally->size = result ? result->size : sizeof *tally;
    if (tally->size < sizeof tally->size)
        return error_set(err, EINVAL, "the result has no valid size; use DAYFLY_OPTIONS");
    TRY(check_arguments(&transfer, options, err));

    int outcome = (transfer.sends ? send_away : bring_in)(&transfer, err);
    transfer_close(&transfer.client);
    if (outcome < 0)
        return error_wrap(err, "cannot %s%s%s", verbs[transfer.streams][transfer.sends],
                          transfer.streams ? "" : " ", transfer.location.url);
    text_copy(tally->url, sizeof tally->url, transfer.location.url);
    if (result)
        memcpy(result, tally, MIN(tally->size, sizeof *tally));
    return 0;
}

int dayfly_snapshot_push(const char *name, const char *url,
                         const struct dayfly_transfer_options *options,
                         struct dayfly_transfer_result *result)
{
    return run((struct transfer){&kind_of_snapshots, .sends = true, .name = name, .url = url},
               options, result);
}

int dayfly_snapshot_pull(const char *url, const char *name,
                         const struct dayfly_transfer_options *options,
                         struct dayfly_transfer_result *result)
{
    return run((struct transfer){&kind_of_snapshots, .name = name, .url = url}, options, result);
}

int dayfly_snapshot_export(const char *name, int fd, const struct dayfly_transfer_options *options,
                           struct dayfly_transfer_result *result)
{
    return run((struct transfer){&kind_of_snapshots, .sends = true, .streams = true, .name = name,
                                 .stream = fd},
               options, result);
}

int dayfly_snapshot_import(int fd, const char *name, const struct dayfly_transfer_options *options,
                           struct dayfly_transfer_result *result)
{
    return run((struct transfer){&kind_of_snapshots, .streams = true, .name = name, .stream = fd},
               options, result);
}

int dayfly_template_push(const char *name, const char *url,
                         const struct dayfly_transfer_options *options,
                         struct dayfly_transfer_result *result)
{
    return run((struct transfer){&kind_of_templates, .sends = true, .name = name, .url = url},
               options, result);
}

int dayfly_template_pull(const char *url, const char *name,
                         const struct dayfly_transfer_options *options,
                         struct dayfly_transfer_result *result)
{
    return run((struct transfer){&kind_of_templates, .name = name, .url = url}, options, result);
}

int dayfly_template_export(const char *name, int fd, const struct dayfly_transfer_options *options,
                           struct dayfly_transfer_result *result)
{
    return run((struct transfer){&kind_of_templates, .sends = true, .streams = true, .name = name,
                                 .stream = fd},
               options, result);
}

int dayfly_template_import(int fd, const char *name, const struct dayfly_transfer_options *options,
                           struct dayfly_transfer_result *result)
{
    return run((struct transfer){&kind_of_templates, .streams = true, .name = name, .stream = fd},
               options, result);
}

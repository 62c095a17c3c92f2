/* The public functions that move snapshots and templates. */
#include <fcntl.h>

#include "base/text.h"
#include "sandbox/sanitize.h"
#include "sandbox/transfer/download.h"
#include "sandbox/transfer/kinds.h"

struct transfer {
    const struct kind *kind;
    enum {
        PUSH,
        PULL,
        EXPORT,
        IMPORT
    } action;
    const char *name, *url;
    int stream;
};

static int send_bundle(const struct transfer *transfer, struct transfer_client *client,
                       struct error *err)
{
    AUTO(upload_close) struct upload upload = {0};

    TRY(transfer->kind->pack(&upload, transfer->name, &client->progress, err));
    return upload_send(&upload, client, err);
}

/* Unless the caller gives a name, the snapshot or template keeps the name in its URL or stream. */
static int receive_bundle(const struct transfer *transfer, struct transfer_client *client,
                          struct error *err)
{
    char *name = client->result.name;
    struct bundle bundle;

    TRY(download_open(&bundle, transfer->kind->number, client, err));
    text_copy(name, sizeof client->result.name,
              transfer->name ?: (transfer->action == IMPORT ? bundle.name : client->location.name));
    if (bundle.kind == BUNDLE_SNAPSHOT && !transfer->name &&
        !(client->flags & DAYFLY_TRANSFER_TRUST))
        TRY(sanitize_check_name(name, err));
    return transfer->kind->receive(&bundle, client, name, err);
}

static int run(struct transfer transfer, const struct dayfly_transfer_options *options,
               struct dayfly_transfer_result *result)
{
    static const char *const verbs[] = {"push to ", "pull ", "export the stream",
                                        "import the stream"};
    AUTO(transfer_close) struct transfer_client client = TRANSFER_CLIENT_INIT;
    bool sends = transfer.action == PUSH || transfer.action == EXPORT;
    struct error *err = last_error();

    TRY(api_check_result(result, err));
    TRY(transfer_configure(&client, options, err));
    if (sends || transfer.name)
        TRY(home_check_name(transfer.name, bundle_kinds[transfer.kind->number], err));
    if (transfer.action == PUSH || transfer.action == PULL)
        TRY(location_parse(&client.location, transfer.url, sends ? transfer.name : NULL, err));
    else if (fcntl(client.stream = transfer.stream, F_GETFD) < 0)
        return error_errno(err, "the stream");

    if ((sends ? send_bundle : receive_bundle)(&transfer, &client, err) < 0)
        return error_wrap(err, "cannot %s%s", verbs[transfer.action], client.location.url);
    text_copy(client.result.url, sizeof client.result.url, client.location.url);
    api_write_result(result, &client.result, sizeof client.result);
    return 0;
}

int dayfly_snapshot_push(const char *name, const char *url,
                         const struct dayfly_transfer_options *options,
                         struct dayfly_transfer_result *result)
{
    return run((struct transfer){&kind_of_snapshots, PUSH, name, url}, options, result);
}

int dayfly_snapshot_pull(const char *url, const char *name,
                         const struct dayfly_transfer_options *options,
                         struct dayfly_transfer_result *result)
{
    return run((struct transfer){&kind_of_snapshots, PULL, name, url}, options, result);
}

int dayfly_snapshot_export(const char *name, int fd, const struct dayfly_transfer_options *options,
                           struct dayfly_transfer_result *result)
{
    return run((struct transfer){&kind_of_snapshots, EXPORT, name, NULL, fd}, options, result);
}

int dayfly_snapshot_import(int fd, const char *name, const struct dayfly_transfer_options *options,
                           struct dayfly_transfer_result *result)
{
    return run((struct transfer){&kind_of_snapshots, IMPORT, name, NULL, fd}, options, result);
}

int dayfly_template_push(const char *name, const char *url,
                         const struct dayfly_transfer_options *options,
                         struct dayfly_transfer_result *result)
{
    return run((struct transfer){&kind_of_templates, PUSH, name, url}, options, result);
}

int dayfly_template_pull(const char *url, const char *name,
                         const struct dayfly_transfer_options *options,
                         struct dayfly_transfer_result *result)
{
    return run((struct transfer){&kind_of_templates, PULL, name, url}, options, result);
}

int dayfly_template_export(const char *name, int fd, const struct dayfly_transfer_options *options,
                           struct dayfly_transfer_result *result)
{
    return run((struct transfer){&kind_of_templates, EXPORT, name, NULL, fd}, options, result);
}

int dayfly_template_import(int fd, const char *name, const struct dayfly_transfer_options *options,
                           struct dayfly_transfer_result *result)
{
    return run((struct transfer){&kind_of_templates, IMPORT, name, NULL, fd}, options, result);
}

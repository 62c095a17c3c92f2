/* The public function that prunes a store. dayfly-transfer does the work. */
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "sandbox/transfer/client.h"
#include "store/location.h"

#define IN_RESULT(member) offsetof(struct dayfly_prune_result, member)

static const struct field result_fields[] = {
    {"objects_removed", FIELD_NUMBER, IN_RESULT(objects_removed), true, 0, INT64_MAX},
    {"bytes_removed", FIELD_NUMBER, IN_RESULT(bytes_removed), true, 0, INT64_MAX},
    {"objects_kept", FIELD_NUMBER, IN_RESULT(objects_kept), true, 0, INT64_MAX},
    {0},
};

/* All of the URL is the folder. A location also needs a name, which a prune does not use. */
static int parse_folder(struct location *location, const char *url, struct error *err)
{
    char folder[LOCATION_URL_MAX + 3];
    const char *slash = strrchr(url, '/');

    text_format(folder, sizeof folder, "%s%s", url, slash && !slash[1] ? "" : "/");
    if (location_parse(location, folder, "prune", err) < 0)
        return error_hint(err, "write s3://BUCKET/FOLDER or file:///FOLDER");
    return 0;
}

static int ask(struct transfer_client *client, const char *url, struct dayfly_prune_result *result,
               struct error *err)
{
    TRY(transfer_start(client, (struct route){url}, false, err));

    AUTO_JSON *answer = transfer_ask(client, json_pack("{ss}", "op", "prune"), NULL, err);
    return answer ? json_read_known(answer, result_fields, result, err) : -1;
}

int dayfly_store_prune(const char *url, const struct dayfly_transfer_options *options,
                       struct dayfly_prune_result *result)
{
    AUTO(transfer_close) struct transfer_client client = TRANSFER_CLIENT_INIT;
    struct dayfly_prune_result found = {result ? result->size : sizeof found};
    struct dayfly_transfer_options ours;
    struct error *err = last_error();
    struct location location;

    if (found.size < sizeof found.size)
        return error_set(err, EINVAL, "the result has no valid size; use DAYFLY_OPTIONS");
    TRY(api_read_options(&ours, sizeof ours, options, err));
    TRY(api_check_flags(ours.flags, 0, err));
    TRY(parse_folder(&location, url ?: "", err));
    client.progress = (struct progress){ours.progress, ours.context};
    if (ask(&client, location.url, &found, err) < 0)
        return error_wrap(err, "cannot prune %s", url);
    if (result)
        memcpy(result, &found, MIN(found.size, sizeof found));
    return 0;
}

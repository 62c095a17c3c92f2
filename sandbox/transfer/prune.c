/* The public functions that remove things from a store. dayfly-transfer does the work. */
#include <string.h>

#include "base/text.h"
#include "sandbox/transfer/client.h"

#define IN_RESULT(member) offsetof(struct dayfly_prune_result, member)

static const struct field result_fields[] = {
    {"objects_removed", FIELD_NUMBER, IN_RESULT(objects_removed), true, 0, INT64_MAX},
    {"bytes_removed", FIELD_NUMBER, IN_RESULT(bytes_removed), true, 0, INT64_MAX},
    {"objects_kept", FIELD_NUMBER, IN_RESULT(objects_kept), true, 0, INT64_MAX},
    {0},
};

/* Parses a URL that names only a folder. A location needs a name too, so it gets a placeholder. */
static int parse_folder(struct location *location, const char *url, struct error *err)
{
    char folder[LOCATION_URL_MAX + 3];
    const char *slash = strrchr(url, '/');

    text_format(folder, sizeof folder, "%s%s", url, slash && !slash[1] ? "" : "/");
    if (location_parse(location, folder, "prune", err) < 0)
        return error_hint(err, "write s3://BUCKET/FOLDER or file:///FOLDER");
    return 0;
}

int dayfly_store_prune(const char *url, const struct dayfly_transfer_options *options,
                       struct dayfly_prune_result *result)
{
    AUTO(transfer_close) struct transfer_client client = TRANSFER_CLIENT_INIT;
    AUTO_JSON *answer = NULL;
    struct error *err = last_error();
    struct dayfly_prune_result found;

    TRY(api_check_result(result, err));
    TRY(transfer_configure(&client, options, err));
    TRY(api_check_flags(client.flags, 0, err));
    TRY(parse_folder(&client.location, url ?: "", err));
    client.key = (struct bundle_key){0}; /* a prune needs no key */
    if (transfer_start(&client, false, err) < 0 ||
        !(answer = transfer_ask(&client, json_pack("{ss}", "op", "prune"), NULL, err)) ||
        json_read_known(answer, result_fields, &found, err) < 0)
        return error_wrap(err, "cannot prune %s", url);
    api_write_result(result, &found, sizeof found);
    return 0;
}

int dayfly_store_remove_template(const char *url, const struct dayfly_transfer_options *options)
{
    AUTO(transfer_close) struct transfer_client client = TRANSFER_CLIENT_INIT;
    struct error *err = last_error();

    TRY(transfer_configure(&client, options, err));
    TRY(location_parse(&client.location, url, NULL, err));
    TRY(transfer_start(&client, true, err));

    AUTO_JSON *answer =
        transfer_ask(&client, json_pack("{ss}", "op", "remove_template"), NULL, err);
    return answer ? 0 : -1;
}

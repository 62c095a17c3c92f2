/* Downloads and uploads of files, with a sandbox's token or with a signed URL. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"
#include "service/front/e2b/handlers.h"
#include "service/front/e2b/multipart.h"
#include "service/front/replies.h"

#define METADATA_HEADER "X-Metadata-"
#define TYPE_MULTIPART "multipart/form-data"
#define TYPE_BYTES "application/octet-stream"
#define FILES_MAX 65536

struct transfer {
    const char *path, *user, *signature, *expiry;
    json_t *metadata, *attributes, *written;
};

#define IN_TRANSFER(member) offsetof(struct transfer, member)

static void transfer_close(struct transfer *transfer)
{
    json_decref(transfer->metadata);
    json_decref(transfer->attributes);
    json_decref(transfer->written);
}

/* The signed text is PATH:ACTION:USER:TOKEN, and then :EXPIRY if there is one. If a user could have
 * a colon, a signature for one action could pass for another. */
static int check_signature(struct e2b_call *call, struct transfer *transfer, const char *action)
{
    const char *digest = text_after(transfer->signature, "v1_"), *expiry = transfer->expiry;
    uint64_t seconds = UINT64_MAX;

    if (!digest || strchr(call->user ?: "", ':') ||
        (expiry && !text_to_number(expiry, INT64_MAX, &seconds)))
        return error_set(call->err, FAULT_UNAUTHORIZED, "the signature is not valid");
    if (seconds < clock_date())
        return error_set(call->err, FAULT_UNAUTHORIZED, "signature is already expired");

    TRY(e2b_find_signer(call,
                        json_sprintf("%s:%s:%s:", transfer->path ?: "", action, call->user ?: ""),
                        json_sprintf("%s%s", expiry ? ":" : "", expiry ?: ""), digest));
    call->is_signed = true;
    return 0;
}

static int open_transfer(struct e2b_call *call, struct transfer *transfer, const char *action)
{
    TRY(e2b_read_query(
        call,
        FIELDS({"path", FIELD_STRING, IN_TRANSFER(path), .max = PATH_MAX - 1},
               {"username", FIELD_STRING, IN_TRANSFER(user), .max = LOGIN_NAME_MAX - 1},
               {"signature", FIELD_STRING, IN_TRANSFER(signature), .max = 64},
               {"signature_expiration", FIELD_STRING, IN_TRANSFER(expiry), .max = 20}),
        transfer));
    call->user = transfer->user && transfer->user[0] ? transfer->user : NULL;
    return transfer->signature ? check_signature(call, transfer, action) : 0;
}

int e2b_download(struct e2b_call *call)
{
    AUTO(transfer_close) struct transfer transfer = {0};
    char path[PATH_MAX];

    TRY(open_transfer(call, &transfer, "read"));
    TRY(e2b_resolve(call, transfer.path ?: "", path));
    TRY(e2b_begin(call, OP_READ_FILE, json_pack("{ss}", "path", path)));
    if (reply_send(call->exchange, &(struct route){.reply = REPLY_BYTES, TYPE_BYTES}, call->err) <
        0)
        return e2b_explain(call);
    return 0;
}

/* Header names have no case, so the keys are stored in lower case. */
static int read_metadata(struct e2b_call *call, struct transfer *transfer)
{
    const struct message *request = &call->exchange->request;

    transfer->metadata = json_object();
    transfer->attributes = json_object();
    for (const struct header *header = request->headers;
         header < request->headers + request->header_count; header++) {
        char name[KIB];

        if (strncasecmp(header->name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
            continue;
        text_format(name, sizeof name, METADATA_PREFIX "%s",
                    header->name + strlen(METADATA_HEADER));
        for (char *at = name; *at; at++)
            *at = (char)tolower((unsigned char)*at);

        AUTO_JSON *value = json_string(header->value);
        if (json_object_set(transfer->attributes, name, value) < 0 ||
            json_object_set(transfer->metadata, name + strlen(METADATA_PREFIX), value) < 0)
            return error_set(call->err, FAULT_INVALID, "a file's metadata must be text");
    }
    return 0;
}

static int write_file(struct e2b_call *call, struct transfer *transfer, const char *given,
                      struct source *contents)
{
    char path[PATH_MAX];

    if (!given || !given[0])
        return error_set(call->err, FAULT_INVALID, "a file needs a path");
    TRY(e2b_resolve(call, given, path));
    TRY(e2b_begin(call, OP_WRITE_FILE,
                  json_pack("{ss ss* sO ss}", "path", path, "user", call->user, "attributes",
                            transfer->attributes, "remove_attributes", METADATA_PREFIX)));
    TRY(e2b_send_source(call, contents));

    AUTO_JSON *result = e2b_finish(call);
    TRY(result ? 0 : -1);
    /* SDKs from before metadata fail on a field that they do not know. */
    json_t *metadata = json_object_size(transfer->metadata) ? transfer->metadata : NULL;
    json_array_append_new(transfer->written,
                          json_pack("{ss ss ss sO*}", "name", strrchr(path, '/') + 1, "type",
                                    "file", "path", path, "metadata", metadata));
    return 0;
}

/* Each part has its path as its file name, unless the query has the path of a single one. */
static int write_parts(struct e2b_call *call, struct transfer *transfer, struct source *body,
                       const char *type)
{
    AUTO_FREE struct multipart *form = malloc(sizeof *form);
    bool has_path = transfer->path && transfer->path[0];
    const char *epilogue;
    ssize_t more;

    TRY(form ? multipart_open(form, body, type, call->err) : fault_no_memory(call->err));
    while ((more = multipart_advance(form, call->err)) > 0) {
        if (!form->is_file)
            continue;
        if (json_array_size(transfer->written) == (has_path ? 1 : FILES_MAX))
            return error_set(
                call->err, FAULT_INVALID,
                "an upload has one file if its URL has a path, and at most %d otherwise",
                FILES_MAX);
        TRY(write_file(call, transfer, has_path ? transfer->path : form->filename, &form->part));
    }
    TRY(more);
    if (json_array_size(transfer->written) == 0)
        return error_set(call->err, FAULT_INVALID, "the form has no field \"file\"");
    while ((more = body->next(body, &epilogue, call->err)) > 0)
        continue;
    return (int)more;
}

int e2b_upload(struct e2b_call *call)
{
    const struct message *request = &call->exchange->request;
    const char *type = message_header(request, "Content-Type") ?: "";
    const char *encoding = message_header(request, "Content-Encoding") ?: "identity";
    bool is_gzip = strcasecmp(encoding, "gzip") == 0;
    AUTO(transfer_close) struct transfer transfer = {.written = json_array()};

    if (!is_gzip && strcasecmp(encoding, "identity") != 0)
        return error_set(call->err, FAULT_UNSUPPORTED,
                         "an upload may be compressed only with gzip");
    TRY(open_transfer(call, &transfer, "write"));
    TRY(read_metadata(call, &transfer));
    TRY(is_gzip ? e2b_authenticate(call) : 0); /* a small body could be much work */

    AUTO(gunzip_close) struct gunzip *gunzip = is_gzip ? gunzip_open(&call->body) : NULL;
    if (is_gzip && !gunzip)
        return fault_no_memory(call->err);

    struct source *body = gunzip ? gunzip_source(gunzip) : &call->body;
    if (strncasecmp(type, TYPE_MULTIPART, strlen(TYPE_MULTIPART)) == 0)
        TRY(write_parts(call, &transfer, body, type));
    else
        TRY(write_file(call, &transfer, transfer.path, body));
    return e2b_respond(call, HTTP_STATUS_OK, json_incref(transfer.written));
}

#include "service/broker/previews.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"

#define FOLDER "previews"
#define FILE_VERSION 1
#define FILE_SIZE_MAX (16 * KIB)
#define ALL_PORTS "*"

/* The lengths of a token's parts, in hexadecimal digits. */
#define HANDLE_LENGTH 16
#define EXPIRY_LENGTH 8
#define SIGNATURE_LENGTH (PREVIEW_TOKEN_LENGTH - HANDLE_LENGTH - EXPIRY_LENGTH)

struct grant {
    const char *id;
    uint64_t port;
    uint64_t expires; /* in seconds since 1970, or 0 for never */
};

struct preview_token {
    char text[PREVIEW_TOKEN_LENGTH + 1];
};

struct port_name {
    char text[8];
};

static struct port_name port_name(uint64_t port)
{
    struct port_name name;

    text_format(name.text, sizeof name.text, "%" PRIu64, port);
    return name;
}

static void path_of(const char *id, char path[PATH_MAX])
{
    home_path(HOME_SERVICE, path);
    text_append(path, PATH_MAX, "/" FOLDER "/%s", id);
}

static bool are_generations(json_t *generations)
{
    const char *port;
    json_t *generation;

    json_object_foreach (generations, port, generation) {
        if (json_integer_value(generation) <= 0 || json_integer_value(generation) >= INT32_MAX)
            return false;
    }
    return json_is_object(generations);
}

/* Returns the generation of each revoked port, as an object that is empty if nothing was ever
 * revoked. Returns NULL if the file cannot be read, because no revocation may be overlooked. */
static json_t *read_generations(const char *id, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};
    char path[PATH_MAX];

    path_of(id, path);
    if (file_read(AT_FDCWD, path, FILE_SIZE_MAX, &text, err) < 0 && err->code == ENOENT)
        return json_object();

    AUTO_JSON *file = text.data ? json_parse(text.data, text.size, err) : NULL;
    json_t *generations = json_object_get(file, "generations");
    if (json_get_integer(file, "version") == FILE_VERSION && are_generations(generations))
        return json_incref(generations);
    error_record(err, FAULT_INTERNAL, "cannot read which of the sandbox's previews are revoked");
    return NULL;
}

/* A handle is a hash of the id. It lets the service find the sandbox, but does not reveal the
 * id. */
static void write_handle(const char *id, char handle[HANDLE_LENGTH + 1])
{
    uint8_t hash[crypto_hash_sha256_BYTES];

    crypto_hash_sha256(hash, (const uint8_t *)id, strlen(id));
    sodium_bin2hex(handle, HANDLE_LENGTH + 1, hash, HANDLE_LENGTH / 2);
}

static int sign(const struct grant *grant, const struct key *key, struct preview_token *token,
                struct error *err)
{
    AUTO_JSON *generations = read_generations(grant->id, err);
    json_t *generation = json_object_get(generations, port_name(grant->port).text)
                             ?: json_object_get(generations, ALL_PORTS);
    uint8_t secret[crypto_auth_hmacsha256_KEYBYTES], code[crypto_auth_hmacsha256_BYTES];
    char text[128], handle[HANDLE_LENGTH + 1], signature[SIGNATURE_LENGTH + 1];
    size_t size = 0;

    if (!generations)
        return -1;
    if (sodium_hex2bin(secret, sizeof secret, key->hash, strlen(key->hash), NULL, &size, NULL) <
            0 ||
        size != sizeof secret)
        return error_set(err, FAULT_INTERNAL, "the key's file is damaged");
    text_format(text, sizeof text, "preview %s %" PRIu64 " %" PRIu64 " %lld", grant->id,
                grant->port, grant->expires, json_integer_value(generation));
    crypto_auth_hmacsha256(code, (const uint8_t *)text, strlen(text), secret);
    sodium_bin2hex(signature, sizeof signature, code, SIGNATURE_LENGTH / 2);
    write_handle(grant->id, handle);
    text_format(token->text, sizeof token->text, "%s%0*" PRIx64 "%s", handle, EXPIRY_LENGTH,
                grant->expires, signature);
    return 0;
}

static bool is_ticket(const char *text)
{
    return strspn(text, "0123456789abcdef") == PREVIEW_TICKET_LENGTH &&
           !text[PREVIEW_TICKET_LENGTH];
}

uint16_t previews_check(const char *ticket, const char *id, const char *key_id)
{
    char expiry[EXPIRY_LENGTH + 1];
    struct preview_token token;
    struct error ignored;
    struct key key;

    if (!is_ticket(ticket))
        return 0;
    text_copy(expiry, sizeof expiry, ticket + HANDLE_LENGTH);

    struct grant grant = {id, strtoul(ticket + PREVIEW_TOKEN_LENGTH, NULL, 16),
                          strtoul(expiry, NULL, 16)};
    if ((grant.expires && grant.expires <= clock_date()) || keys_find(key_id, &key, &ignored) < 0 ||
        sign(&grant, &key, &token, &ignored) < 0 ||
        sodium_memcmp(token.text, ticket, PREVIEW_TOKEN_LENGTH) != 0)
        return 0;
    return (uint16_t)grant.port;
}

static bool handle_fits(const char *id, const void *ticket)
{
    char handle[HANDLE_LENGTH + 1];

    write_handle(id, handle);
    return text_after(ticket, handle) != NULL;
}

bool previews_find(const char *ticket, struct sandbox_id *id)
{
    struct sandbox_id found;

    if (!is_ticket(ticket) || !usage_search(handle_fits, ticket, &found) ||
        previews_check(ticket, found.text, usage_find(found.text).id) == 0)
        return false;
    *id = found;
    return true;
}

bool previews_are_private(const struct dayfly_info *info)
{
    return strcmp(label_of_sandbox(info, PRIVATE_PORTS_LABEL), "true") == 0;
}

struct admission {
    struct call *call;
    bool is_private;
};

static int read_settings(void *context, const struct dayfly_info *info)
{
    struct admission *admission = context;
    struct call *call = admission->call;

    admission->is_private = previews_are_private(info);
    text_copy(call->preview_host, sizeof call->preview_host,
              label_of_sandbox(info, PREVIEW_HOST_LABEL));
    return 0;
}

int previews_admit(struct call *call)
{
    struct admission admission = {call};

    if (!usage_has_preview_settings(call->id.text))
        return 0;
    TRY(dayfly_inspect(call->sandbox, read_settings, &admission));
    if (admission.is_private &&
        !token_fits(call->request.token ?: "", &call->key, TOKEN_TRAFFIC, call->id.text))
        return error_set(last_error(), FAULT_FORBIDDEN,
                         "this sandbox's ports are private: use a signed preview, or send its "
                         "traffic token in the header E2B-Traffic-Access-Token");
    return 0;
}

static json_t *url_of(const char *port, const char *token)
{
    return json_sprintf("%s://%s-%s.%s", settings.preview_scheme, port, token,
                        settings.preview_authority);
}

json_t *previews_describe(const char *id)
{
    json_t *generations =
        settings.preview_authority[0] ? read_generations(id, &(struct error){0}) : NULL;

    if (!generations)
        return json_null();
    return json_pack("{so so}", "url", url_of("{port}", "{token}"), "generations", generations);
}

json_t *previews_describe_by_id(const char *id)
{
    return settings.preview_authority[0] && !settings.no_id_previews ? url_of("{port}", id)
                                                                     : json_null();
}

void previews_forget(const char *id)
{
    char path[PATH_MAX];

    path_of(id, path);
    if (sandbox_id_is_valid(id))
        unlink(path);
}

int call_sign_preview(struct call *call)
{
    const struct request *request = &call->request;
    struct preview_token token;

    if (!settings.preview_authority[0])
        return error_set(last_error(), FAULT_UNSUPPORTED, "this service has previews turned off");

    /* Add one second, so that the part of this second that has passed does not shorten the TTL. */
    struct grant grant = {call->id.text, request->port,
                          request->ttl_seconds ? clock_date() + 1 + request->ttl_seconds : 0};
    TRY(sign(&grant, &call->key, &token, last_error()));
    call->result = json_pack("{so so?}", "url", url_of(port_name(request->port).text, token.text),
                             "expires_at", grant.expires ? describe_time(grant.expires) : NULL);
    return 0;
}

/* Gives `port` a new generation, or all ports if it is 0. The new generation is higher than all
 * others, so no port ever returns to an earlier one. */
static int advance(json_t *generations, uint64_t port, struct error *err)
{
    json_int_t latest = 0;
    json_t *generation;
    const char *name;

    json_object_foreach (generations, name, generation)
        latest = MAX(latest, json_integer_value(generation));
    if (port == 0)
        json_object_clear(generations);
    json_object_set_new(generations, port ? port_name(port).text : ALL_PORTS,
                        json_integer(latest + 1));
    if (json_object_size(generations) - !!json_object_get(generations, ALL_PORTS) >
        REVOKED_PORTS_MAX)
        return error_set(err, FAULT_CONFLICT,
                         "%d ports have been revoked one by one; revoke all ports at once",
                         REVOKED_PORTS_MAX);
    return 0;
}

static int revoke_previews(const char *id, uint64_t port, struct error *err)
{
    AUTO_CLOSE int home = home_open(HOME_SERVICE, err);
    TRY(home);

    AUTO_CLOSE int folder = folder_make(home, FOLDER, 0700, err);
    TRY(folder);
    if (TEMP_FAILURE_RETRY(flock(folder, LOCK_EX)) < 0)
        return error_errno(err, "cannot lock the revocations");

    AUTO_JSON *generations = read_generations(id, err);
    if (!generations)
        return -1;
    TRY(advance(generations, port, err));

    /* A revocation must outlast a crash of the host, as a persistent sandbox does. */
    AUTO_JSON *file = json_pack("{si sO}", "version", FILE_VERSION, "generations", generations);
    AUTO_FREE char *text = json_dumps(file, JSON_COMPACT);
    TRY(text ? file_store(folder, id, text, strlen(text), err)
             : error_set(err, ENOMEM, "out of memory"));
    return fsync(home) < 0 ? error_errno(err, "cannot store the revocation") : 0;
}

int call_revoke_previews(struct call *call)
{
    TRY(revoke_previews(call->id.text, call->request.port, last_error()));
    return call_inspect(call);
}

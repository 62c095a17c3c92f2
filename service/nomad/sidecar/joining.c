#include "service/nomad/sidecar/joining.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"
#include "service/nomad/sidecar/nomad.h"
#include "service/wire/fault.h"

#define SECRET "var/dayfly/secret"

static json_t *get(const char *path, struct error *err)
{
    AUTO(blob_free) struct blob answer = {0};

    return nomad_request("GET", path, "", &answer, err) < 0
               ? NULL
               : json_parse_value(answer.data, answer.size, err);
}

/* Either variable would reveal the cluster's key. The second does so because it holds the service's
 * Nomad token. */
int joining_check_privacy(struct error *err)
{
    static const char *const paths[] = {SECRET, "var/nomad/jobs/dayfly-service"};

    for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
        int is_public = nomad_is_public(paths[i], err);

        TRY(is_public);
        if (is_public) {
            error_record(err, EINVAL,
                         "Nomad lets anyone read its variable %s, and so act for any API key",
                         text_after(paths[i], "var/"));
            return error_hint(err, "turn Nomad's ACLs on, and give its anonymous policy no such "
                                   "variable; or accept the risk with --allow-open-nomad");
        }
    }
    return 0;
}

/* Stores a new key only if Nomad has none. If two nodes start at once, both use the one that was
 * stored first. */
static int offer_key(struct error *err)
{
    AUTO(blob_free) struct blob answer = {0};
    uint8_t key[TLS_KEY_SIZE];
    char digits[2 * TLS_KEY_SIZE + 1], body[sizeof digits + 64];

    if (io_random(key, sizeof key) < 0)
        return error_errno(err, "cannot make the cluster's key");
    text_format(body, sizeof body, "{\"Items\": {\"version\": \"1\", \"key\": \"%s\"}}",
                sodium_bin2hex(digits, sizeof digits, key, sizeof key));
    if (nomad_request("PUT", SECRET "?cas=0", body, &answer, err) < 0 &&
        err->code != FAULT_CONFLICT)
        return -1;
    return 0;
}

static int find_key(uint8_t key[TLS_KEY_SIZE], struct error *err)
{
    AUTO_JSON *variable = get(SECRET, err);
    const char *digits;
    size_t size = 0;

    if (!variable && err->code == FAULT_NOT_FOUND && offer_key(err) == 0)
        variable = get(SECRET, err);
    if (!variable)
        return -1;
    if (json_unpack(variable, "{s{ss}}", "Items", "key", &digits) < 0 ||
        sodium_hex2bin(key, TLS_KEY_SIZE, digits, strlen(digits), NULL, &size, NULL) < 0 ||
        size != TLS_KEY_SIZE)
        return error_set(err, EINVAL,
                         "Nomad's variable dayfly/secret has no \"key\" of 64 hexadecimal digits");
    return 0;
}

static json_t *find_node(struct error *err)
{
    AUTO_JSON *agent = get("agent/self", err);
    const char *id;
    char path[64];

    if (!agent)
        return NULL;
    if (json_unpack(agent, "{s{s{ss}}}", "stats", "client", "node_id", &id) < 0 ||
        !text_is_name(id, 36, "-")) {
        error_record(err, EINVAL, "that Nomad agent is no client");
        error_record_hint(err, "--nomad names the client on this host");
        return NULL;
    }
    text_format(path, sizeof path, "node/%s", id);
    return get(path, err);
}

json_t *joining_ask(uint8_t key[TLS_KEY_SIZE], struct error *err)
{
    AUTO_JSON *node = find_node(err);
    const char *mark = "";

    if (!node)
        return NULL;
    json_unpack(node, "{s{ss}}", "Meta", "dayfly", &mark);
    if (strcmp(mark, "true") != 0) {
        error_record(err, EINVAL, "this Nomad client is not marked as one of Dayfly's");
        error_record_hint(err, "give it `meta { dayfly = \"true\" }`");
        return NULL;
    }
    return find_key(key, err) < 0 ? NULL : json_incref(node);
}

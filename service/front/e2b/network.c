/* Turns E2B's network settings into an egress policy, with a secret for each header that a rule
 * sets.
 *
 * On E2B, an allow rule overrides a denial, and an allowlist is written as a denial of everything.
 * In Dayfly a denial always wins, and an allowlist is a mode. */
#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "net/policy.h"
#include "service/front/e2b/handlers.h"

#define EVERYTHING "0.0.0.0/0"
#define SECRET_PREFIX "e2b-header-"
#define PROXY_SCHEME "socks5://"
#define PORT_VARIABLE "${PORT}"

struct network {
    json_t *allow, *deny, *rules;
    const char *proxy_address, *proxy_user, *proxy_password, *host;
    uint64_t internet, is_public; /* each is an enum e2b_switch */
};

#define IN_NETWORK(member) offsetof(struct network, member)

static const struct field outbound_fields[] = {
    {"allowOut", FIELD_STRINGS, IN_NETWORK(allow), .max = POLICY_RULES_MAX},
    {"denyOut", FIELD_STRINGS, IN_NETWORK(deny), .max = POLICY_RULES_MAX},
    {"rules", FIELD_OBJECT, IN_NETWORK(rules)},
    {"egressProxy", FIELD_NESTED,
     .fields = FIELDS({"address", FIELD_STRING, IN_NETWORK(proxy_address), true, 1, 300},
                      {"username", FIELD_STRING, IN_NETWORK(proxy_user), .max = 255},
                      {"password", FIELD_STRING, IN_NETWORK(proxy_password), .max = 255},
                      {"tls", FIELD_LEFT_OUT, .feature = "TLS to a proxy"})},
    {"dnsServers", FIELD_LEFT_OUT, .feature = "resolvers for one sandbox"},
    {0},
};

static const struct field network_fields[] = {
    {"", FIELD_TABLE, .fields = outbound_fields},
    SWITCH_FIELD("allowPublicTraffic", IN_NETWORK(is_public)),
    {"maskRequestHost", FIELD_STRING, IN_NETWORK(host), .max = 250},
    {"exposeLocalhostPorts", FIELD_LEFT_OUT, .feature = "preview by id of a loopback port"},
    {"httpsPorts", FIELD_LEFT_OUT, .feature = "TLS to a guest's port"},
    {0},
};

static bool has_everything(json_t *rules)
{
    for (size_t i = 0; i < json_array_size(rules); i++) {
        if (strcmp(json_string_value(json_array_get(rules, i)), EVERYTHING) == 0)
            return true;
    }
    return false;
}

static bool is_ipv6(const char *rule)
{
    char address[INET6_ADDRSTRLEN];

    return text_format(address, sizeof address, "%.*s", (int)strcspn(rule, "/"), rule) &&
           inet_pton(AF_INET6, address, &(struct in6_addr){0}) == 1;
}

/* A guest has no IPv6, so a rule about it means nothing. */
static json_t *without_ipv6(json_t *rules)
{
    json_t *kept = json_array(), *rule;
    size_t index;

    json_array_foreach (rules, index, rule) {
        if (!is_ipv6(json_string_value(rule)))
            json_array_append(kept, rule);
    }
    return kept;
}

/* Without a denial of everything, an allow rule could only make a hole in another denial. */
static int check_no_holes(json_t *allow, json_t *deny, struct error *err)
{
    struct range allowed, denied;

    if (json_array_size(allow) * json_array_size(deny) > POLICY_RULES_MAX * 16UL)
        return error_set(err, FAULT_INVALID, "allowOut and denyOut have too many rules together");
    for (size_t i = 0; i < json_array_size(allow); i++) {
        const char *rule = json_string_value(json_array_get(allow, i));

        if (!range_parse(rule, &allowed))
            return error_set(err, FAULT_INVALID,
                             "to allow only \"%.253s\", also put " EVERYTHING " into denyOut",
                             rule);
        for (size_t j = 0; j < json_array_size(deny); j++) {
            if (range_parse(json_string_value(json_array_get(deny, j)), &denied) &&
                (range_has(allowed, denied.address) || range_has(denied, allowed.address)))
                return error_set(
                    err, FAULT_UNSUPPORTED,
                    "allowOut cannot make an exception for %s, unless denyOut has " EVERYTHING,
                    rule);
        }
    }
    return 0;
}

/* If the settings restrict nothing, the mode is left to the operator's ceiling. */
static int add_policy(json_t *body, const struct network *network, struct error *err)
{
    AUTO_JSON *allow = without_ipv6(network->allow);
    AUTO_JSON *deny = without_ipv6(network->deny);

    if (has_everything(allow))
        return 0;
    if (has_everything(deny) || network->internet == SWITCH_OFF)
        return json_object_update_new(
            body, json_array_size(allow) ? json_pack("{ss sO}", "egress", "allow", "allow", allow)
                                         : json_pack("{ss}", "egress", "none"));
    TRY(check_no_holes(allow, deny, err));
    return json_array_size(deny) ? json_object_set(body, "deny", deny) : 0;
}

static void append_encoded(char *url, size_t size, const char *text)
{
    for (; *text; text++)
        text_append(url, size, isalnum((unsigned char)*text) ? "%c" : "%%%02X",
                    (unsigned char)*text);
}

static void add_proxy(json_t *body, const struct network *network)
{
    char url[2 * KIB] = PROXY_SCHEME;

    if (!network->proxy_address)
        return;
    if (network->proxy_user || network->proxy_password) {
        append_encoded(url, sizeof url, network->proxy_user ?: "");
        text_append(url, sizeof url, ":");
        append_encoded(url, sizeof url, network->proxy_password ?: "");
        text_append(url, sizeof url, "@");
    }
    text_append(url, sizeof url, "%s", network->proxy_address);
    json_object_set_new(body, "proxy", json_string(url));
}

/* A scheme such as "Bearer" is no part of the secret, so that an echo of the bare token is found
 * too. */
static int add_secret(json_t *secrets, const char *host, const char *header, const char *value,
                      struct error *err)
{
    if (!value || strlen(value) < SECRET_VALUE_MIN || strstr(value, "${e2b."))
        return error_set(
            err, FAULT_UNSUPPORTED,
            "the header %.100s is set through a secret, so its value must be a text of "
            "at least %d bytes, with no ${e2b...} placeholder",
            header, SECRET_VALUE_MIN);
    if (json_array_size(secrets) == SECRETS_MAX)
        return error_set(err, FAULT_INVALID, "the rules may set at most %d headers", SECRETS_MAX);

    const char *token = text_after(value, "Bearer ") ?: text_after(value, "Basic ") ?: value;
    if (strlen(token) < SECRET_VALUE_MIN)
        token = value;
    return json_array_append_new(
        secrets, json_pack("{so ss s[s] so}", "name",
                           json_sprintf(SECRET_PREFIX "%zu", json_array_size(secrets) + 1), "value",
                           token, "hosts", host, "header",
                           json_sprintf("%s: %.*s{}", header, (int)(token - value), value)));
}

static int add_secrets_of_host(json_t *secrets, const char *host, json_t *rules, struct error *err)
{
    static const struct field transform[] = {{"headers", FIELD_OBJECT}, {0}};
    AUTO_JSON *merged = json_object();
    const char *name;
    json_t *value;

    if (!json_is_array(rules))
        return error_set(err, FAULT_INVALID, "each host of \"rules\" must have a list");
    for (size_t i = 0; i < json_array_size(rules); i++) {
        json_t *headers = NULL;

        TRY(json_read_fields(json_array_get(rules, i),
                             FIELDS({"transform", FIELD_NESTED, .fields = transform}), &headers,
                             err));
        json_object_update(merged, headers);
    }
    json_object_foreach (merged, name, value)
        TRY(add_secret(secrets, host, name, json_string_value(value), err));
    return 0;
}

static int add_outbound(json_t *body, const struct network *network, struct error *err)
{
    AUTO_JSON *secrets = json_array();
    const char *host;
    json_t *rules;

    TRY(add_policy(body, network, err));
    add_proxy(body, network);
    json_object_foreach (network->rules, host, rules)
        TRY(add_secrets_of_host(secrets, host, rules, err));
    return json_array_size(secrets) ? json_object_set(body, "own_secrets", secrets) : 0;
}

static json_t *replace_once(const char *text, const char *old, const char *new)
{
    const char *found = strstr(text, old);

    return found ? json_sprintf("%.*s%s%s", (int)(found - text), text, new, found + strlen(old))
                 : json_string(text);
}

int e2b_translate_network(json_t *body, json_t *given, enum e2b_switch internet, struct error *err)
{
    struct network network = {.internet = internet};

    TRY(given ? json_read_fields(given, network_fields, &network, err) : 0);
    if (network.is_public)
        json_object_set_new(body, "private_ports", json_boolean(network.is_public == SWITCH_OFF));
    if (network.host)
        json_object_set_new(body, "preview_host",
                            replace_once(network.host, PORT_VARIABLE, "{port}"));
    return add_outbound(body, &network, err);
}

/* The new settings replace all that earlier ones have made. */
int e2b_set_network(struct e2b_call *call)
{
    struct network network = {0};
    json_t *name;
    size_t index;

    TRY(e2b_read_message(call,
                         FIELDS({"", FIELD_TABLE, .fields = outbound_fields},
                                SWITCH_FIELD("allow_internet_access", IN_NETWORK(internet))),
                         &network));

    AUTO_JSON *body = json_pack("{sb s[]}", "clear_deny", true, "remove_secrets");
    TRY(add_outbound(body, &network, call->err));

    AUTO_JSON *old = e2b_ask(call, OP_GET_EGRESS, json_object());
    TRY(old ? 0 : -1);
    json_array_foreach (json_object_get(old, "secrets"), index, name) {
        if (text_after(json_string_value(name) ?: "", SECRET_PREFIX))
            json_array_append(json_object_get(body, "remove_secrets"), name);
    }
    if (text_after(json_get_string(old, "proxy") ?: "", PROXY_SCHEME))
        json_object_update_missing_new(body, json_pack("{ss}", "proxy", ""));
    json_object_update_missing_new(body, json_pack("{ss}", "egress", "public"));
    TRY(e2b_tell(call, OP_SET_EGRESS, json_incref(body)));
    return e2b_respond_empty(call, HTTP_STATUS_NO_CONTENT);
}

json_t *e2b_describe_network(struct e2b_call *call, json_t *sandbox)
{
    const char *host = json_get_string(sandbox, "preview_host");
    AUTO_JSON *policy = e2b_ask(call, OP_GET_RULES, json_object());
    AUTO_JSON *deny = json_deep_copy(json_object_get(policy, "deny"));

    if (!policy)
        return NULL;
    if (strcmp(json_get_string(policy, "egress") ?: "", "public") != 0)
        json_array_append_new(deny, json_string(EVERYTHING));
    return json_pack("{sb so* sO* sO*}", "allowPublicTraffic",
                     !json_get_bool(sandbox, "private_ports"), "maskRequestHost",
                     host ? replace_once(host, "{port}", PORT_VARIABLE) : NULL, "allowOut",
                     json_object_get(policy, "allow"), "denyOut", deny);
}

bool e2b_denies_everything(json_t *network)
{
    json_t *deny = json_object_get(network, "denyOut");
    const char *last = json_string_value(json_array_get(deny, json_array_size(deny) - 1));

    return strcmp(last ?: "", EVERYTHING) == 0 &&
           json_array_size(json_object_get(network, "allowOut")) == 0;
}

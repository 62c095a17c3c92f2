#include "net/secret.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/lines.h"
#include "base/text.h"

#define DEFAULT_HEADER "Authorization: Bearer {}"
#define METHOD_LENGTH_MAX 23
#define TARGET_MAX (32 * KIB)

#define IN_SECRET(member) offsetof(struct secret, member)

const struct field secret_fields[] = {
    {"name", FIELD_STRING, IN_SECRET(name), true, 0, KIB},
    {"value", FIELD_STRING, IN_SECRET(value), true, 0, 2 * SECRET_VALUE_MAX},
    {"hosts", FIELD_STRINGS, IN_SECRET(hosts), true, .max = SECRET_HOSTS_MAX},
    {"methods", FIELD_STRINGS, IN_SECRET(methods), .max = SECRET_METHODS_MAX},
    {"paths", FIELD_STRINGS, IN_SECRET(paths), .max = SECRET_PATHS_MAX},
    {"header", FIELD_STRING, IN_SECRET(header), false, 1, SECRET_TEXT_MAX},
    {"basic", FIELD_STRING, IN_SECRET(basic), false, 1, SECRET_TEXT_MAX},
    {"env", FIELD_STRING, IN_SECRET(env), false, 1, SECRET_TEXT_MAX},
    {"plain_http", FIELD_BOOL, IN_SECRET(plain_http)},
    {0},
};

static int fold(char letter)
{
    return letter == '_' ? '-' : tolower((uint8_t)letter);
}

bool header_is_same(const char *name, size_t length, const char *other)
{
    size_t same = 0;

    while (same < length && other[same] && fold(name[same]) == fold(other[same]))
        same++;
    return same == length && (!other[same] || other[same] == ':');
}

bool header_is_managed(const char *name, size_t length)
{
    static const char *const managed[] = {
        "Host",    "Content-Length", "Transfer-Encoding", "Connection",      "Proxy-Connection",
        "Upgrade", "Keep-Alive",     "HTTP2-Settings",    "Accept-Encoding", "TE"};

    for (size_t i = 0; i < ARRAY_LEN(managed); i++) {
        if (header_is_same(name, length, managed[i]))
            return true;
    }
    return header_is_same(name, length, "Sec-WebSocket-Extensions");
}

/* True if no server can read the path as one that climbs to a parent. Servers decode a path once or
 * twice, take a backslash for a slash, cut a segment at ';', trim its spaces, or fold Unicode's
 * other dots and slashes into these. */
static bool stays_below_its_start(const char *target)
{
    static const char *const lookalikes[] = {"%",      "\u2024", "\u2025", "\u2026", "\ufe30",
                                             "\ufe52", "\ufe68", "\uff0e", "\uff0f", "\uff3c"};
    char path[TARGET_MAX];

    if (!text_format(path, sizeof path, "%.*s", (int)strcspn(target, "?"), target) ||
        !text_percent_decode(path) || !text_is_printable(path, sizeof path))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(lookalikes); i++) {
        if (strstr(path, lookalikes[i]))
            return false;
    }
    for (char *segment, *rest = path; (segment = strsep(&rest, "/\\"));) {
        size_t length = strcspn(segment, ";?#");

        if (strspn(segment, ". ") >= length && strcspn(segment, ".") + 1 < length)
            return false;
    }
    return true;
}

/* Each function of this type appends the canonical form of `text` to `list`. */
typedef int add_fn(json_t *list, char *text, struct error *err);

static int add_host(json_t *list, char *text, struct error *err)
{
    char canonical[RULE_TEXT_SIZE];
    struct rule rule;

    TRY(rule_parse(&rule, text, err));
    if (!rule.name[0])
        return error_set(err, EINVAL, "a secret is bound to a host's name, and %s is an address",
                         text);
    rule_format(&rule, canonical);
    return json_array_append_new(list, json_string(canonical));
}

static int add_method(json_t *list, char *text, struct error *err)
{
    if (!text_is_name(text, METHOD_LENGTH_MAX, "-"))
        return error_set(err, EINVAL, "a method is one word, such as GET");
    for (char *letter = text; *letter; letter++)
        *letter = (char)toupper(*letter);
    if (strcmp(text, "TRACE") == 0)
        return error_set(err, EINVAL, "TRACE never gets a secret, because it echoes the request");
    return json_array_append_new(list, json_string(text));
}

static int add_path(json_t *list, char *text, struct error *err)
{
    if (text[0] != '/' || !text_is_name(text, SECRET_TEXT_MAX, "/-._~!$&'()+,=:@%") ||
        !stays_below_its_start(text))
        return error_set(err, EINVAL,
                         "a path's prefix is written as in a URL, such as /repos/me, with no "
                         "wildcard, query or \"..\"");
    return json_array_append_new(list, json_string(text));
}

static int normalize_list(json_t *normal, const char *key, size_t max, add_fn *add,
                          struct error *err)
{
    AUTO_JSON *typed = json_incref(json_object_get(normal, key));
    json_t *list = json_array();

    if (json_object_set_new(normal, key, list) < 0)
        return error_set(err, ENOMEM, "out of memory");
    if (json_array_size(typed) > max)
        return error_set(err, EINVAL, "a secret has at most %zu %s", max, key);
    for (size_t i = 0; i < json_array_size(typed); i++) {
        char text[KIB];

        text_copy(text, sizeof text, json_string_value(json_array_get(typed, i)) ?: "");
        TRY(add(list, lines_trim(text), err));
    }
    return 0;
}

/* A value is often read from a file, so a byte order mark and the space around it are dropped. */
static int normalize_value(json_t *normal, const char *typed, struct error *err)
{
    AUTO_FREE char *copy = lines_copy(typed, strlen(typed), err);
    const char *value = "";

    if (!copy)
        return -1;
    for (char *rest = copy; rest;) {
        const char *line = lines_next(&rest);

        if (value[0] && line[0])
            return error_set(err, EINVAL, "a secret's value is one line, and this has several");
        value = line[0] ? line : value;
    }
    if (strlen(value) < SECRET_VALUE_MIN || strlen(value) > SECRET_VALUE_MAX)
        return error_set(err, EINVAL, "a secret's value has %d to %d bytes, and this has %zu",
                         SECRET_VALUE_MIN, (int)SECRET_VALUE_MAX, strlen(value));
    for (const char *letter = value; *letter; letter++) {
        if (*letter < ' ' || *letter > '~')
            return error_set(err, EINVAL, "a secret's value is ASCII without control characters");
    }
    return json_object_set_new(normal, "value", json_string(value));
}

static int normalize_header(json_t *normal, const char *typed, struct error *err)
{
    char text[SECRET_TEXT_MAX + 1], *rest = text;

    if (!text_is_printable(typed, SECRET_TEXT_MAX))
        return error_set(err, EINVAL, "a header is one line of up to %d bytes", SECRET_TEXT_MAX);
    text_copy(text, sizeof text, typed);

    const char *name = lines_trim(strsep(&rest, ":")), *form = rest ? lines_trim(rest) : "{}";
    const char *place = strstr(form, "{}");
    if (!text_is_name(name, SECRET_TEXT_MAX - sizeof ": {}", "-_.") || !place ||
        strstr(place + 2, "{}") || strlen(name) + strlen(form) + 2 > SECRET_TEXT_MAX)
        return error_set(err, EINVAL,
                         "a header is written with one {} for the value, as in \"" DEFAULT_HEADER
                         "\"");
    if (header_is_managed(name, strlen(name)))
        return error_set(err, EINVAL, "a secret cannot set the header %s", name);
    return json_object_set_new(normal, "header", json_sprintf("%s: %s", name, form));
}

int secret_check_name(const char *name, struct error *err)
{
    if (!name || !text_is_name(name, SECRET_NAME_MAX, "-_"))
        return error_set(err, EINVAL, "a secret's name has 1 to %d letters, digits, '-' and '_'",
                         SECRET_NAME_MAX);
    return 0;
}

static int refuse_http_port(json_t *hosts, struct error *err)
{
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        if (strcmp(strchrnul(json_string_value(json_array_get(hosts, i)), ':'), ":80") == 0)
            return error_set(err, EINVAL, "port 80 is plain HTTP, which a secret must ask for");
    }
    return 0;
}

static int normalize(json_t *normal, const struct secret *typed, struct error *err)
{
    const char *basic = typed->basic, *env = typed->env;

    TRY(secret_check_name(typed->name, err));
    if (json_array_size(typed->hosts) == 0)
        return error_set(err, EINVAL, "a secret needs a host, which is the only one to get it");
    TRY(normalize_list(normal, "hosts", SECRET_HOSTS_MAX, add_host, err));
    TRY(normalize_list(normal, "methods", SECRET_METHODS_MAX, add_method, err));
    TRY(normalize_list(normal, "paths", SECRET_PATHS_MAX, add_path, err));
    TRY(typed->plain_http ? 0 : refuse_http_port(json_object_get(normal, "hosts"), err));
    if (basic && typed->header)
        return error_set(err, EINVAL, "Basic authentication has its own header, so name only one");
    if (basic && (!basic[0] || strchr(basic, ':') || !text_is_printable(basic, SECRET_TEXT_MAX)))
        return error_set(err, EINVAL, "the user for Basic authentication is a name with no ':'");
    if (env && (!text_is_name(env, SECRET_TEXT_MAX, "_") || isdigit((uint8_t)env[0])))
        return error_set(err, EINVAL, "give only the name of the placeholder's variable");
    TRY(basic ? 0 : normalize_header(normal, typed->header ?: DEFAULT_HEADER, err));
    return normalize_value(normal, typed->value ?: "", err);
}

json_t *secret_normalize(const struct secret *typed, struct error *err)
{
    AUTO_JSON *normal = json_write_fields(secret_fields, typed);

    error_record(err, ENOMEM, "out of memory"); /* for the failures of jansson */
    return normalize(normal, typed, err) < 0 ? NULL : json_incref(normal);
}

static bool find_binding(const struct secret *secret, size_t index, bool is_plain,
                         struct rule *rule)
{
    const char *host = json_string_value(json_array_get(secret->hosts, index));

    if (!host || (is_plain && !secret->plain_http) ||
        rule_parse(rule, host, &(struct error){0}) < 0)
        return false;
    rule->port = rule->port ?: is_plain ? HTTP_PORT : HTTPS_PORT;
    return true;
}

void secret_list_bindings(const struct secret *secret, bool is_plain, json_t *rules)
{
    char text[RULE_TEXT_SIZE];
    struct rule rule;

    for (size_t i = 0; find_binding(secret, i, is_plain, &rule); i++) {
        rule_format(&rule, text);
        json_array_append_new(rules, json_string(text));
    }
}

bool secret_binds(const struct secret *secret, const char *name, uint16_t port, bool is_plain)
{
    struct rule rule;

    for (size_t i = 0; find_binding(secret, i, is_plain, &rule); i++) {
        if (rule.port == port && rule_matches_name(&rule, name, port))
            return true;
    }
    return false;
}

static bool has_method(const struct secret *secret, const char *method)
{
    for (size_t i = 0; i < json_array_size(secret->methods); i++) {
        if (strcmp(json_string_value(json_array_get(secret->methods, i)), method) == 0)
            return true;
    }
    return json_array_size(secret->methods) == 0 && strcasecmp(method, "TRACE") != 0 &&
           strcasecmp(method, "TRACK") != 0;
}

/* A prefix ends where a segment does, so /repos/me does not cover /repos/meg. */
static size_t match_prefix(const char *prefix, const char *target)
{
    size_t length = strlen(prefix) - (prefix[strlen(prefix) - 1] == '/');

    return strncmp(target, prefix, length) == 0 && strchr("/?", target[length]) ? length + 1 : 0;
}

size_t secret_match(const struct secret *secret, const char *method, const char *target)
{
    size_t best = 0;

    if (!has_method(secret, method))
        return 0;
    if (json_array_size(secret->paths) == 0)
        return 1;
    for (size_t i = 0; i < json_array_size(secret->paths); i++)
        best = MAX(best, match_prefix(json_string_value(json_array_get(secret->paths, i)), target));
    return best && stays_below_its_start(target) ? best : 0;
}

#include "net/interceptor/request.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "net/gateway/event.h"

#define LOGGED_PATH_MAX 512
#define LOGIN_SIZE (SECRET_TEXT_MAX + 2 * SECRET_VALUE_MAX + 2)

/* A request's first line, as text. */
struct line {
    char method[METHOD_MAX + 1], target[HELLO_SIZE_MAX];
};

int secrets_load(struct secrets *secrets, json_t *list, struct error *err)
{
    json_decref(secrets->document);
    *secrets = (struct secrets){json_incref(list)};
    if (json_array_size(list) > SECRETS_MAX)
        return error_set(err, E2BIG, "a sandbox has at most %d secrets", SECRETS_MAX);
    for (; secrets->count < json_array_size(list); secrets->count++)
        TRY(json_read_fields(json_array_get(list, secrets->count), secret_fields,
                             &secrets->each[secrets->count], err));
    return 0;
}

static const char *header_of(const struct secret *secret)
{
    return secret->header ?: "Authorization: Basic {}";
}

static void encode_login(const struct secret *secret, char encoded[BASE64_SIZE(LOGIN_SIZE)])
{
    char login[LOGIN_SIZE];

    text_format(login, sizeof login, "%s:%s", secret->basic, secret->value);
    text_base64(encoded, login, strlen(login));
}

static void hide_secret(struct mask *mask, const struct secret *secret)
{
    char encoded[BASE64_SIZE(LOGIN_SIZE)];

    mask_add(mask, secret->value);
    if (!secret->basic)
        return;
    encode_login(secret, encoded);
    encoded[strcspn(encoded, "=")] = '\0';
    mask_add(mask, encoded);
}

static void add_secret(struct buffer *out, const struct secret *secret)
{
    const char *header = header_of(secret), *place = strstr(header, "{}");
    char encoded[BASE64_SIZE(LOGIN_SIZE)];

    if (secret->basic)
        encode_login(secret, encoded);
    buffer_print(out, "%.*s%s%s\r\n", (int)(place - header), header,
                 secret->basic ? encoded : secret->value, place + 2);
}

/* The secrets that a request gets, of which no two set the same header. */
struct choice {
    const struct secret *each[SECRETS_MAX];
    size_t ranks[SECRETS_MAX];
    size_t count;
};

/* Returns the index of the secret that sets that header, or else `count`. */
static size_t find_setter(const struct choice *choice, const char *name, size_t length)
{
    size_t index = 0;

    while (index < choice->count && !header_is_same(name, length, header_of(choice->each[index])))
        index++;
    return index;
}

/* Of two secrets for one header, the one with the longer prefix wins, or else the first. */
static void consider(struct choice *choice, const struct secret *secret, const struct line *line)
{
    size_t rank = secret_match(secret, line->method, line->target);
    size_t index = find_setter(choice, header_of(secret), strcspn(header_of(secret), ":"));

    if (rank <= choice->ranks[index])
        return;
    choice->each[index] = secret;
    choice->ranks[index] = rank;
    choice->count += index == choice->count;
}

/* Many servers let these headers stand in for the host, the path or the method. */
static bool redirects(const char *name, size_t length)
{
    static const char *const overrides[] = {
        "Forwarded",       "X-Forwarded-Host",  "X-Forwarded-Prefix", "X-Forwarded-Server",
        "X-Host",          "X-Original-Host",   "X-Original-URL",     "X-Rewrite-URL",
        "X-Forwarded-Uri", "X-Method-Override", "X-HTTP-Method",      "X-HTTP-Method-Override"};

    for (size_t i = 0; i < ARRAY_LEN(overrides); i++) {
        if (header_is_same(name, length, overrides[i]))
            return true;
    }
    return false;
}

static void add_guests_fields(struct request *request, const struct head *head,
                              const struct choice *choice, struct buffer *out)
{
    struct cursor rest = head->fields;

    for (struct head_field field; head_take_field(&rest, &field);) {
        const char *name = (const char *)field.name.at;
        size_t length = field.name.left;

        request->closes |=
            cursor_equals(field.name, "Connection") && cursor_contains(field.value, "close");
        request->offers_websocket |=
            cursor_equals(field.name, "Upgrade") && cursor_equals(field.value, "websocket");
        if (cursor_equals(field.name, "Content-Length"))
            buffer_print(out, "Content-Length: %" PRIu64 "\r\n", head->length);
        else if (!header_is_managed(name, length) &&
                 find_setter(choice, name, length) == choice->count &&
                 !(choice->count > 0 && redirects(name, length)))
            buffer_print(out, "%.*s: %.*s\r\n", (int)length, name, (int)field.value.left,
                         field.value.at);
    }
}

static void write_head(struct request *request, const struct head *head, const struct line *line,
                       const struct bound_host *host, const struct choice *choice,
                       struct buffer *out)
{
    buffer_print(out, "%s %s HTTP/1.%d\r\nHost: %s", line->method, line->target, !head->is_old,
                 host->name);
    if (host->port != (host->is_plain ? HTTP_PORT : HTTPS_PORT))
        buffer_print(out, ":%u", host->port);
    buffer_print(out, "\r\nAccept-Encoding: identity\r\n");
    add_guests_fields(request, head, choice, out);
    for (size_t i = 0; i < choice->count; i++)
        add_secret(out, choice->each[i]);
    request->offers_websocket &= !request->has_body;
    buffer_print(out, "%s%s\r\n", head->chunked ? "Transfer-Encoding: chunked\r\n" : "",
                 request->offers_websocket ? "Connection: Upgrade\r\nUpgrade: websocket\r\n"
                 : request->closes         ? "Connection: close\r\n"
                                           : "");
}

static struct refusal check(const struct head *head, const struct line *line,
                            const struct bound_host *host)
{
    if (strcmp(head->name, host->name) != 0 || (head->port && head->port != host->port))
        return (struct refusal){"421 Misdirected Request",
                                "its Host is not the one that the connection is for"};
    if (strcasecmp(line->method, "CONNECT") == 0 || strpbrk(line->target, " \t#\x7f") ||
        (line->target[0] != '/' && strcmp(line->target, "*") != 0))
        return (struct refusal){"400 Bad Request", "its HTTP request is malformed"};
    return (struct refusal){0};
}

/* The query is left out, since it may hold another credential. A long path loses its middle. */
static void log_request(const struct line *line, const struct bound_host *host, const char *secret,
                        const char *denial)
{
    int length = (int)strcspn(line->target, "?"), half = LOGGED_PATH_MAX / 2;
    char path[LOGGED_PATH_MAX + sizeof " ... "];

    if (length <= LOGGED_PATH_MAX)
        text_format(path, sizeof path, "%.*s", length, line->target);
    else
        text_format(path, sizeof path, "%.*s ... %.*s", half, line->target, half,
                    line->target + length - half);
    text_make_printable(path, strlen(path));
    gateway_log(&(struct event){"request", denial, host->is_plain ? "http" : "https", host->name,
                                .port = host->port, .method = line->method, .path = path,
                                .remark = secret ? NULL : "no secret is for it", .secret = secret});
}

/* A server that ignores a body reads it as the start of another request, which could swallow the
 * next one and its secret. So only the methods that are meant to have a body keep the connection.
 */
static bool may_smuggle(const struct request *request, const char *method)
{
    return request->has_body && strcmp(method, "POST") != 0 && strcmp(method, "PUT") != 0 &&
           strcmp(method, "PATCH") != 0;
}

struct refusal request_rewrite(struct request *request, const struct head *head,
                               const struct bound_host *host, const struct secrets *secrets,
                               struct buffer *out)
{
    struct choice choice = {0};
    struct line line;

    request_free(request);
    *request = (struct request){head->wants_no_body, head->is_old,
                                head->chunked || head->length > 0, .used = json_array()};
    text_format(line.method, sizeof line.method, "%.*s", (int)head->method.left, head->method.at);
    text_format(line.target, sizeof line.target, "%.*s", (int)head->target.left, head->target.at);

    struct refusal refusal = check(head, &line, host);
    if (refusal.status) {
        log_request(&line, host, NULL, refusal.reason);
        return refusal;
    }
    for (const struct secret *one = secrets->each; one < secrets->each + secrets->count; one++) {
        if (!secret_binds(one, host->name, host->port, host->is_plain))
            continue;
        hide_secret(&request->mask, one);
        consider(&choice, one, &line);
    }
    request->closes = head->is_old || may_smuggle(request, line.method);
    write_head(request, head, &line, host, &choice, out);
    for (size_t i = 0; i < choice.count; i++) {
        json_array_append_new(request->used, json_string(choice.each[i]->name));
        log_request(&line, host, choice.each[i]->name, NULL);
    }
    if (choice.count == 0)
        log_request(&line, host, NULL, NULL);
    return refusal;
}

void request_free(struct request *request)
{
    json_decref(request->used);
    mask_free(&request->mask);
    *request = (struct request){0};
}

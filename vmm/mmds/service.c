#include "vmm/mmds/service.h"

#include <http_parser.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"

#define TOKEN_PATH "/latest/api/token"
#define PLAIN "text/plain"
#define JSON "application/json"

enum header {
    HEADER_OTHER,
    HEADER_ACCEPT,
    HEADER_FORWARDED,
    HEADER_TOKEN,
    HEADER_LIFETIME,
    HEADER_KINDS
};

static const struct {
    const char *name;
    enum header kind;
} known_headers[] = {
    {"Accept", HEADER_ACCEPT},
    {"X-Forwarded-For", HEADER_FORWARDED},
    {"X-metadata-token", HEADER_TOKEN},
    {"X-aws-ec2-metadata-token", HEADER_TOKEN},
    {"X-metadata-token-ttl-seconds", HEADER_LIFETIME},
    {"X-aws-ec2-metadata-token-ttl-seconds", HEADER_LIFETIME},
};

/* The parser gets the whole request at once, so it calls back only once for each part. */
struct request {
    http_parser parser;
    bool complete;
    char path[MMDS_REQUEST_MAX];
    enum header reading;
    struct {
        const char *name; /* NULL if it is absent */
        char value[2 * MMDS_TOKEN_SIZE];
    } headers[HEADER_KINDS];
};

struct reply {
    enum http_status status;
    const char *type;
    char header[80]; /* one extra header, with its line ending */
    FILE *body;
};

static struct request *request_of(http_parser *parser)
{
    return CONTAINER_OF(parser, struct request, parser);
}

static int on_url(http_parser *parser, const char *text, size_t size)
{
    struct http_parser_url url = {0};

    if (http_parser_parse_url(text, size, false, &url) != 0)
        return -1;

    /* A query string counts as part of the key, and repeated slashes count as one. */
    char *out = request_of(parser)->path;
    for (size_t i = url.field_set >> UF_PATH & 1 ? url.field_data[UF_PATH].off : size; i < size;
         i++) {
        if (text[i] != '/' || out == request_of(parser)->path || out[-1] != '/')
            *out++ = text[i];
    }
    *out = '\0';
    return 0;
}

static int on_header_name(http_parser *parser, const char *text, size_t size)
{
    struct request *request = request_of(parser);

    request->reading = HEADER_OTHER;
    for (size_t i = 0; i < ARRAY_LEN(known_headers); i++) {
        const char *name = known_headers[i].name;

        if (strlen(name) == size && strncasecmp(name, text, size) == 0) {
            request->reading = known_headers[i].kind;
            request->headers[request->reading].name = name;
        }
    }
    return 0;
}

static int on_header_value(http_parser *parser, const char *text, size_t size)
{
    struct request *request = request_of(parser);

    while (size > 0 && (text[size - 1] == ' ' || text[size - 1] == '\t'))
        size--;
    text_format(request->headers[request->reading].value, sizeof request->headers->value, "%.*s",
                (int)size, text);
    return 0;
}

static int on_end(http_parser *parser)
{
    request_of(parser)->complete = true;
    http_parser_pause(parser, true);
    return 0;
}

static void say(struct reply *reply, enum http_status status, const char *text)
{
    reply->status = status;
    fputs(text, reply->body);
}

static void give_token(struct mmds *mmds, const struct request *request, struct reply *reply)
{
    const char *lifetime = request->headers[HEADER_LIFETIME].value;
    char token[MMDS_TOKEN_SIZE];
    uint64_t seconds;

    _Static_assert(MMDS_TOKEN_SECONDS_MAX == 21600, "the message gives the limit");
    if (request->headers[HEADER_FORWARDED].name) {
        say(reply, HTTP_STATUS_BAD_REQUEST, "A request with X-Forwarded-For gets no token.");
    } else if (strcmp(request->path, TOKEN_PATH) != 0) {
        say(reply, HTTP_STATUS_NOT_FOUND, "Only " TOKEN_PATH " takes a PUT.");
    } else if (!text_to_number(lifetime, MMDS_TOKEN_SECONDS_MAX, &seconds) || seconds == 0) {
        say(reply, HTTP_STATUS_BAD_REQUEST, "Give X-metadata-token-ttl-seconds, from 1 to 21600.");
    } else if (!mmds_make_token(mmds, deadline_in_ms(seconds * 1000), token)) {
        say(reply, HTTP_STATUS_INTERNAL_SERVER_ERROR, "The host has no random numbers.");
    } else {
        text_format(reply->header, sizeof reply->header, "%s: %u\r\n",
                    request->headers[HEADER_LIFETIME].name, (unsigned)seconds);
        say(reply, HTTP_STATUS_OK, token);
    }
}

static bool is_authorized(struct mmds *mmds, const struct request *request)
{
    bool shown = request->headers[HEADER_TOKEN].name != NULL;

    if (shown && mmds_token_is_valid(mmds, request->headers[HEADER_TOKEN].value, clock_now()))
        return true;
    mmds->counts[shown ? MMDS_TOKENS_INVALID : MMDS_TOKENS_MISSING]++;
    return !mmds->needs_token;
}

static int compare_keys(const void *one, const void *other)
{
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

/* Lists an object's keys in the way that EC2 lists a directory. */
static void list_keys(json_t *object, struct reply *reply)
{
    AUTO_FREE const char **keys = calloc(json_object_size(object) + 1, sizeof *keys);
    size_t count = 0;

    if (!keys) {
        say(reply, HTTP_STATUS_INTERNAL_SERVER_ERROR, "The host is out of memory.");
        return;
    }
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        keys[count++] = json_object_iter_key(at);
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++)
        fprintf(reply->body, "%s%s%s", i ? "\n" : "", keys[i],
                json_is_object(json_object_get(object, keys[i])) ? "/" : "");
}

static void give_value(struct mmds *mmds, const struct request *request, struct reply *reply)
{
    json_t *value = mmds_find(mmds, request->path);

    if (!is_authorized(mmds, request)) {
        say(reply, HTTP_STATUS_UNAUTHORIZED,
            "Give X-metadata-token, with a token from PUT " TOKEN_PATH " that has not expired.");
    } else if (!value) {
        say(reply, HTTP_STATUS_NOT_FOUND, "The metadata has nothing at this path.");
    } else if (!mmds->always_plain && strcmp(request->headers[HEADER_ACCEPT].value, JSON) == 0) {
        reply->type = JSON;
        json_dumpf(value, reply->body, mmds->format);
    } else if (json_is_string(value)) {
        fwrite(json_string_value(value), 1, json_string_length(value), reply->body);
    } else if (json_is_object(value)) {
        list_keys(value, reply);
    } else {
        say(reply, HTTP_STATUS_NOT_IMPLEMENTED, "Only strings and objects have a plain form.");
    }
}

static void decide(struct mmds *mmds, const struct request *request, struct reply *reply)
{
    if (!request->complete) {
        say(reply, HTTP_STATUS_BAD_REQUEST, "The request is malformed, or too large.");
    } else if (request->parser.method == HTTP_GET) {
        give_value(mmds, request, reply);
    } else if (request->parser.method == HTTP_PUT) {
        give_token(mmds, request, reply);
    } else {
        text_copy(reply->header, sizeof reply->header, "Allow: GET, PUT\r\n");
        say(reply, HTTP_STATUS_METHOD_NOT_ALLOWED,
            request->parser.method == HTTP_HEAD ? "" : "Use GET or PUT.");
    }
}

/* Builds the response. If memory runs out, there is no response and the connection closes. */
static struct mmds_answer compose(struct mmds *mmds, const struct request *request)
{
    struct mmds_answer answer = {.is_last = !request->complete ||
                                            !http_should_keep_alive(&request->parser)};
    AUTO_FREE char *body = NULL;
    size_t size = 0;
    struct reply reply = {HTTP_STATUS_OK, PLAIN, .body = open_memstream(&body, &size)};
    char head[256];

    if (!reply.body)
        return (struct mmds_answer){.is_last = true};
    decide(mmds, request, &reply);

    bool whole = !ferror(reply.body);
    if (fclose(reply.body) != 0 || !whole || !(answer.text = malloc(sizeof head + size)))
        return (struct mmds_answer){.is_last = true};
    text_format(
        head, sizeof head,
        "HTTP/1.1 %d %s\r\nConnection: %s\r\n%sContent-Type: %s\r\nContent-Length: %zu\r\n\r\n",
        reply.status, http_status_str(reply.status), answer.is_last ? "close" : "keep-alive",
        reply.header, reply.type, size);
    memcpy(mempcpy(answer.text, head, strlen(head)), body, size);
    answer.size = strlen(head) + size;
    return answer;
}

size_t mmds_answer(struct mmds *mmds, const char *input, size_t size, struct mmds_answer *answer)
{
    static const http_parser_settings callbacks = {
        .on_url = on_url,
        .on_header_field = on_header_name,
        .on_header_value = on_header_value,
        .on_message_complete = on_end,
    };
    struct request request = {0};

    size = MIN(size, MMDS_REQUEST_MAX);
    http_parser_init(&request.parser, HTTP_REQUEST);

    /* A truncated URL may not parse, so wait until the whole request line has arrived. */
    size_t used = memchr(input, '\n', size)
                      ? http_parser_execute(&request.parser, &callbacks, input, size)
                      : 0;
    if (!request.complete && request.parser.http_errno == HPE_OK && size < MMDS_REQUEST_MAX)
        return 0;
    *answer = compose(mmds, &request);
    return request.complete ? used : size;
}

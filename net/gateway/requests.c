/* Debian's http-parser accepts framing that servers disagree on, so this file uses it only for
 * responses, and parses requests itself. */
#include "net/gateway/requests.h"

#include <ctype.h>
#include <string.h>

#include "net/gateway/head.h"

#define MALFORMED "its HTTP request is malformed"
#define CHUNK_DIGITS_MAX 15
#define HTTP2_PREFACE "PRI * HTTP/2.0\r\n"
#define VERSION_PREFIX "HTTP/"
/* Replaces the field name "Upgrade", and has the same length. A server ignores this field, and
 * stays on HTTP/1.1. */
#define RENAMED_UPGRADE "X-Unmet"

const char requests_undecided[] = "undecided";

struct bytes {
    uint8_t *data;
    size_t size;
    bool ended;
};

/* The reader for one part of the stream. It returns how many bytes it has consumed, and may also
 * advance `requests->part` or set `requests->denial`. */
typedef size_t part_fn(struct requests *requests, struct bytes bytes);

static size_t refuse(struct requests *requests)
{
    requests->denial = MALFORMED;
    return 0;
}

static size_t await_more(struct requests *requests, struct bytes bytes)
{
    return bytes.ended ? refuse(requests) : 0;
}

static enum part after_request(const struct requests *requests)
{
    return requests->offered ? PART_UPGRADING : PART_HEAD;
}

static size_t read_start(struct requests *requests, struct bytes bytes)
{
    struct head head;
    enum hello hello = head_read(bytes.data, bytes.size, &head);

    if (hello != HELLO_INCOMPLETE || bytes.ended)
        requests->part = hello == HELLO_BAD || head.size > 0 ? PART_HEAD : PART_FIRST_LINE;
    return 0;
}

static void expect_response(struct requests *requests, const struct head *head)
{
    requests->lost_track |= requests->unanswered == UNANSWERED_MAX;
    if (!requests->lost_track)
        requests->bodiless |= (uint64_t)head->wants_no_body << requests->unanswered++;
}

void requests_expect_body(struct requests *requests, const struct head *head)
{
    requests->left = head->length;
    requests->part = head->chunked  ? PART_CHUNK_SIZE
                     : head->length ? PART_BODY
                                    : after_request(requests);
}

static size_t read_head(struct requests *requests, struct bytes bytes)
{
    struct head head;

    if (bytes.data[0] == '\r' || bytes.data[0] == '\n')
        return 1;

    enum hello hello = head_read(bytes.data, bytes.size, &head);
    if (hello == HELLO_INCOMPLETE)
        return await_more(requests, bytes);
    if (hello == HELLO_BAD || head.size == 0)
        return refuse(requests);

    const char *denial = requests->judge(requests, head.name);
    if (denial) {
        requests->denial = denial == requests_undecided ? NULL : denial;
        return 0;
    }

    if (head.upgrades_to_http)
        memcpy(bytes.data + head.upgrade, RENAMED_UPGRADE, sizeof RENAMED_UPGRADE - 1);
    expect_response(requests, &head);
    requests->offered = head.upgrade && !head.upgrades_to_http;
    requests_expect_body(requests, &head);
    return head.size;
}

static size_t read_data(struct requests *requests, struct bytes bytes)
{
    size_t size = MIN(bytes.size, requests->left);

    requests->left -= size;
    if (requests->left == 0)
        requests->part = requests->part == PART_CHUNK ? PART_CHUNK_END : after_request(requests);
    return size;
}

/* Quoted chunk extensions are refused, because servers disagree on what they may contain, and no
 * client needs them. */
static bool take_chunk_size(struct requests *requests, struct cursor line)
{
    size_t digits = 0;

    while (digits < line.left && isxdigit(line.at[digits]))
        digits++;
    if (digits == 0 || digits > CHUNK_DIGITS_MAX || (digits < line.left && line.at[digits] != ';'))
        return false;
    for (size_t i = digits; i < line.left; i++) {
        if (line.at[i] < ' ' || line.at[i] == '"')
            return false;
    }
    requests->left = strtoull((const char *)line.at, NULL, 16);
    requests->part = requests->left > 0 ? PART_CHUNK : PART_TRAILER;
    return true;
}

static bool take_chunk_line(struct requests *requests, struct cursor line)
{
    if (requests->part == PART_CHUNK_SIZE)
        return take_chunk_size(requests, line);
    if (line.left > 0)
        return requests->part == PART_TRAILER && !requests->refuses_trailers &&
               head_is_trailer(line);
    requests->part = requests->part == PART_TRAILER ? after_request(requests) : PART_CHUNK_SIZE;
    return true;
}

static size_t read_chunk_line(struct requests *requests, struct bytes bytes)
{
    const uint8_t *end = memchr(bytes.data, '\n', MIN(bytes.size, CHUNK_LINE_MAX));

    if (!end)
        return bytes.size >= CHUNK_LINE_MAX ? refuse(requests) : await_more(requests, bytes);

    size_t size = (size_t)(end + 1 - bytes.data);
    if (size < 2 || end[-1] != '\r' ||
        !take_chunk_line(requests, (struct cursor){bytes.data, size - 2}))
        return refuse(requests);
    return size;
}

/* Holds the guest's bytes until the server has answered the upgrade, because a server that declines
 * would read them as further requests. */
static size_t await_upgrade(struct requests *requests, struct bytes bytes)
{
    (void)bytes;
    if (requests->switched)
        requests->part = PART_OPAQUE;
    else if (requests->lost_track || requests->unanswered == 0)
        requests->part = PART_HEAD;
    return 0;
}

static size_t match_version(size_t matched, uint8_t byte)
{
    if (matched == strlen(VERSION_PREFIX) && (isdigit(byte) || byte == '.' || isspace(byte)))
        return matched;
    if (matched < strlen(VERSION_PREFIX) && toupper(byte) == VERSION_PREFIX[matched])
        return matched + 1;
    return toupper(byte) == VERSION_PREFIX[0];
}

/* Checks the first line of what seems to be another protocol. A lenient server accepts any line
 * that ends in an HTTP version as a request, so such a line is refused. A NUL shows that the
 * protocol is binary. */
static size_t read_first_line(struct requests *requests, struct bytes bytes)
{
    __auto_type line = &requests->first_line;
    uint8_t byte = bytes.data[0];

    if (line->length == 0 && isspace(byte))
        return 1;
    line->differs = line->differs || byte != (uint8_t)HTTP2_PREFACE[line->length];
    line->length++;
    if (byte == '\n' && line->differs && line->matched == strlen(VERSION_PREFIX))
        return refuse(requests);
    if (byte == '\n' || byte == '\0')
        requests->part = PART_OPAQUE;
    line->matched = match_version(line->matched, byte);
    return 1;
}

static size_t read_opaque(struct requests *requests, struct bytes bytes)
{
    (void)requests;
    return bytes.size;
}

static part_fn *const readers[] = {
    [PART_START] = read_start,
    [PART_HEAD] = read_head,
    [PART_BODY] = read_data,
    [PART_CHUNK_SIZE] = read_chunk_line,
    [PART_CHUNK] = read_data,
    [PART_CHUNK_END] = read_chunk_line,
    [PART_TRAILER] = read_chunk_line,
    [PART_UPGRADING] = await_upgrade,
    [PART_FIRST_LINE] = read_first_line,
    [PART_OPAQUE] = read_opaque,
};

void requests_open(struct requests *requests, requests_judge_fn *judge)
{
    *requests = (struct requests){judge};
    http_parser_init(&requests->responses, HTTP_RESPONSE);
}

static size_t pass(struct requests *requests, struct bytes bytes, bool stops_at_head)
{
    size_t passed = 0;

    while (passed < bytes.size && !requests->denial &&
           !(stops_at_head && requests->part == PART_HEAD)) {
        enum part part = requests->part;
        size_t taken = readers[part](
            requests, (struct bytes){bytes.data + passed, bytes.size - passed, bytes.ended});

        if (taken == 0 && requests->part == part)
            break;
        passed += taken;
    }
    return passed;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): read_head writes to it. */
size_t requests_pass(struct requests *requests, uint8_t *data, size_t size, bool ended,
                     const char **denial)
{
    size_t passed = pass(requests, (struct bytes){data, size, ended}, false);

    *denial = requests->denial;
    return passed;
}

size_t requests_pass_body(struct requests *requests, const uint8_t *data, size_t size, bool ended)
{
    requests->refuses_trailers = true;
    return pass(requests, (struct bytes){(uint8_t *)data, size, ended}, true);
}

/* Returns 1 if the response has no body despite its fields, -1 to stop parsing, and otherwise 0. */
static int on_response_head(http_parser *parser)
{
    struct requests *requests = CONTAINER_OF(parser, struct requests, responses);
    unsigned status = parser->status_code;

    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        requests->switched = parser->upgrade && requests->offered && requests->unanswered == 1;
    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS || requests->unanswered == 0)
        return -1;
    return requests->bodiless & 1 || status < HTTP_STATUS_OK || status == HTTP_STATUS_NO_CONTENT ||
           status == HTTP_STATUS_NOT_MODIFIED;
}

static int on_response_end(http_parser *parser)
{
    struct requests *requests = CONTAINER_OF(parser, struct requests, responses);

    if (parser->status_code >= HTTP_STATUS_OK) {
        requests->unanswered--;
        requests->bodiless >>= 1;
    }
    return 0;
}

void requests_read_response(struct requests *requests, const uint8_t *data, size_t size, bool ended)
{
    static const http_parser_settings settings = {.on_headers_complete = on_response_head,
                                                  .on_message_complete = on_response_end};

    if (size > 0 && !requests->lost_track)
        http_parser_execute(&requests->responses, &settings, (const char *)data, size);
    requests->lost_track |= ended || requests->responses.http_errno != HPE_OK;
}

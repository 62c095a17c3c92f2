#include "net/interceptor/response.h"

#include <inttypes.h>
#include <string.h>

#define MALFORMED "the host's response is malformed"
#define UNSEARCHABLE "the host's response has an encoding that cannot be searched for the secret"
/* With this window, zlib takes both its own header and gzip's. */
#define ANY_HEADER (MAX_WBITS + 32)

static struct response *response_of(http_parser *parser)
{
    return CONTAINER_OF(parser, struct response, parser);
}

static int on_head(http_parser *parser)
{
    struct response *response = response_of(parser);
    unsigned status = parser->status_code;

    response->has_no_body |= status < HTTP_STATUS_OK || status == HTTP_STATUS_NO_CONTENT ||
                             status == HTTP_STATUS_NOT_MODIFIED;
    response->has_length = parser->flags & F_CONTENTLENGTH;
    response->length = parser->content_length;
    return response->has_no_body;
}

static int on_body(http_parser *parser, const char *data, size_t size)
{
    buffer_add(&response_of(parser)->body, data, size);
    return 0;
}

static int on_end(http_parser *parser)
{
    response_of(parser)->is_parsed = true;
    http_parser_pause(parser, 1);
    return 0;
}

/* Returns how many bytes it has consumed, or -1. A `size` of 0 is the end of the input. */
static ssize_t parse(struct response *response, const uint8_t *data, size_t size)
{
    static const http_parser_settings settings = {
        .on_headers_complete = on_head, .on_body = on_body, .on_message_complete = on_end};
    size_t used = http_parser_execute(&response->parser, &settings, (const char *)data, size);

    if (response->is_parsed)
        return (ssize_t)MIN(used, size);
    return response->parser.http_errno == HPE_OK && size > 0 ? (ssize_t)used : -1;
}

/* Returns 0 if the head is incomplete. */
static size_t measure_head(const struct buffer *bytes)
{
    const uint8_t *usual = memmem(bytes->data, bytes->size, "\n\r\n", 3);
    size_t size = usual ? (size_t)(usual + 3 - bytes->data) : 0;
    const uint8_t *bare = memmem(bytes->data, size ?: bytes->size, "\n\n", 2);

    return bare ? (size_t)(bare + 2 - bytes->data) : size;
}

static const char *note_encoding(struct response *response, struct cursor name)
{
    if (name.left == 0 || cursor_equals(name, "identity"))
        return NULL;
    if (response->inflates || !(cursor_equals(name, "gzip") || cursor_equals(name, "x-gzip") ||
                                cursor_equals(name, "deflate")))
        return UNSEARCHABLE;
    response->inflates = inflateInit2(&response->inflater, ANY_HEADER) == Z_OK;
    return response->inflates ? NULL : "out of memory";
}

/* Alt-Svc is dropped because it would lead a browser to HTTP/3, which gets no secret. */
static const char *copy_fields(struct response *response, struct cursor rest, struct buffer *head)
{
    const char *failure = NULL;

    for (struct head_field field; !failure && head_take_field(&rest, &field);) {
        if (cursor_equals(field.name, "Content-Encoding") && !response->has_no_body)
            failure = note_encoding(response, field.value);
        else if (cursor_equals(field.name, "Sec-WebSocket-Extensions") ||
                 (cursor_equals(field.name, "Transfer-Encoding") &&
                  !cursor_equals(field.value, "chunked")))
            failure = UNSEARCHABLE;
        else if (!header_is_managed((const char *)field.name.at, field.name.left) &&
                 !cursor_equals(field.name, "Alt-Svc") && !cursor_equals(field.name, "Trailer"))
            buffer_print(head, "%.*s: %.*s\r\n", (int)field.name.left, field.name.at,
                         (int)field.value.left, field.value.at);
    }
    return failure ?: rest.left > 0 ? MALFORMED : NULL;
}

/* A host that refuses a request or answers early may not have read its body, and could take that
 * for the start of the next request. */
static bool may_be_out_of_step(const struct response *response, const struct request *request,
                               bool request_is_sent)
{
    return request->has_body &&
           (!request_is_sent || response->parser.status_code >= HTTP_STATUS_MULTIPLE_CHOICES);
}

static void add_framing(struct response *response, const struct request *request,
                        bool request_is_sent, struct buffer *out)
{
    bool keeps_length = response->has_length && !response->inflates;
    bool is_framed = response->has_length || response->parser.flags & F_CHUNKED;

    response->is_chunked = !response->has_no_body && !keeps_length && is_framed && !request->is_old;
    response->closes = request->closes || !http_should_keep_alive(&response->parser) ||
                       may_be_out_of_step(response, request, request_is_sent);
    if (keeps_length)
        buffer_print(out, "Content-Length: %" PRIu64 "\r\n", response->length);
    buffer_print(out, "%s%s\r\n", response->is_chunked ? "Transfer-Encoding: chunked\r\n" : "",
                 response->closes ? "Connection: close\r\n" : "");
}

static const char *pass_head(struct response *response, struct request *request,
                             struct response_input input, struct buffer *out)
{
    AUTO(buffer_free) struct buffer head = {0};
    size_t size = input.bytes->size ? measure_head(input.bytes) : 0;
    const uint8_t *start = input.bytes->data;

    if (size == 0 || size > RESPONSE_HEAD_MAX)
        return input.has_ended || input.bytes->size >= RESPONSE_HEAD_MAX ? MALFORMED : NULL;
    *response = (struct response){.has_no_body = request->wants_no_body};
    http_parser_init(&response->parser, HTTP_RESPONSE);
    if (start[0] != 'H' || parse(response, start, size) != (ssize_t)size)
        return MALFORMED;

    size_t line = (size_t)((const uint8_t *)memchr(start, '\n', size) + 1 - start);
    unsigned status = response->parser.status_code;
    buffer_add(&head, start, line);

    const char *failure = copy_fields(response, (struct cursor){start + line, size - line}, &head);
    if (failure || (status == HTTP_STATUS_SWITCHING_PROTOCOLS && !request->offers_websocket))
        return failure ?: MALFORMED;
    mask_whole(&request->mask, head.data, head.size, out);
    buffer_drop(input.bytes, size);
    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS) {
        buffer_print(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
        response->part = RESPONSE_SWITCHED;
    } else if (status < HTTP_STATUS_OK) {
        buffer_print(out, "\r\n");
    } else {
        add_framing(response, request, input.request_is_sent, out);
        response->part = RESPONSE_BODY;
    }
    return NULL;
}

static void send_piece(const struct response *response, struct mask *mask, const uint8_t *data,
                       size_t size, bool is_last, struct buffer *out)
{
    AUTO(buffer_free) struct buffer chunk = {0};

    mask_pass(mask, data, size, is_last, response->is_chunked ? &chunk : out);
    if (chunk.size > 0) {
        buffer_print(out, "%zx\r\n", chunk.size);
        buffer_add(out, chunk.data, chunk.size);
        buffer_add(out, "\r\n", 2);
    }
    if (is_last && response->is_chunked)
        buffer_print(out, "0\r\n\r\n");
}

/* A gzip body may have several streams, one after the other. */
static const char *inflate_piece(struct response *response, struct mask *mask, struct buffer *out)
{
    z_stream *stream = &response->inflater;
    uint8_t piece[STEP_SIZE];

    stream->next_in = response->body.data;
    stream->avail_in = (uInt)response->body.size;
    stream->next_out = piece;
    stream->avail_out = sizeof piece;

    int result = inflate(stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
        return MALFORMED;
    response->is_inside_stream = result != Z_STREAM_END;
    response->has_more_output = response->is_inside_stream && stream->avail_out == 0;
    buffer_drop(&response->body, response->body.size - stream->avail_in);
    send_piece(response, mask, piece, sizeof piece - stream->avail_out, false, out);
    return result != Z_STREAM_END || inflateReset(stream) == Z_OK ? NULL : MALFORMED;
}

static bool has_backlog(const struct response *response)
{
    return response->body.size > 0 || response->has_more_output;
}

static const char *pass_body(struct response *response, struct mask *mask,
                             struct response_input input, struct buffer *out)
{
    size_t size = MIN(input.bytes->size, STEP_SIZE);

    if (!has_backlog(response) && !response->is_parsed && (size > 0 || input.has_ended)) {
        ssize_t used = size == 0 && input.is_cut ? -1 : parse(response, input.bytes->data, size);

        if (used < 0)
            return size > 0 ? MALFORMED : "the host's response is cut short";
        buffer_drop(input.bytes, (size_t)used);
    }
    if (response->inflates && has_backlog(response))
        return inflate_piece(response, mask, out);
    if (response->is_parsed && response->is_inside_stream)
        return MALFORMED;
    send_piece(response, mask, response->body.data, response->body.size, response->is_parsed, out);
    response->body.size = 0;
    if (response->is_parsed)
        response->part = RESPONSE_DONE;
    return NULL;
}

const char *response_pass(struct response *response, struct request *request,
                          struct response_input input, struct buffer *out)
{
    return response->part == RESPONSE_HEAD ? pass_head(response, request, input, out)
                                           : pass_body(response, &request->mask, input, out);
}

void response_free(struct response *response)
{
    if (response->inflates)
        inflateEnd(&response->inflater);
    buffer_free(&response->body);
    *response = (struct response){0};
}

#include "net/gateway/head.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define LENGTH_DIGITS_MAX 18

struct reader {
    const uint8_t *start;
    struct cursor rest;
    struct head *head;
    enum hello host;
    bool has_bare_line_feed;
};

/* Takes the next line, without its line ending. Returns false if the line is incomplete. */
static bool take_line(struct reader *reader, struct cursor *line)
{
    const uint8_t *end = memchr(reader->rest.at, '\n', reader->rest.left);

    if (!end)
        return false;
    *line = take(&reader->rest, (size_t)(end + 1 - reader->rest.at));

    bool has_return = line->left > 1 && end[-1] == '\r';
    line->left -= has_return ? 2 : 1;
    reader->has_bare_line_feed |= !has_return;
    return true;
}

static bool is_blank(uint8_t byte)
{
    return byte == ' ' || byte == '\t';
}

static bool is_made_of(uint8_t byte, const char *extra)
{
    return text_is_name((char[]){(char)byte, 0}, 1, extra);
}

static bool has_control(struct cursor text)
{
    for (size_t i = 0; i < text.left; i++) {
        if (text.at[i] < ' ' && text.at[i] != '\t')
            return true;
    }
    return false;
}

static bool split_field(struct cursor line, struct head_field *field)
{
    size_t length = 0;

    while (length < line.left && is_made_of(line.at[length], "!#$%&'*+-.^_`|~"))
        length++;
    if (length == 0 || length == line.left || line.at[length] != ':' || has_control(line))
        return false;
    field->name = take(&line, length);
    take(&line, 1);
    while (line.left > 0 && is_blank(line.at[0]))
        take(&line, 1);
    while (line.left > 0 && is_blank(line.at[line.left - 1]))
        line.left--;
    field->value = line;
    return true;
}

bool head_take_field(struct cursor *rest, struct head_field *field)
{
    struct reader reader = {.rest = *rest};
    struct cursor line;

    if (!take_line(&reader, &line) || (line.left > 0 && !split_field(line, field)))
        return false;
    *rest = reader.rest;
    return line.left > 0;
}

/* Reads the Host field, which is a host with an optional port. */
static bool read_host(struct reader *reader, const struct head_field *field)
{
    struct cursor text = field->value;
    size_t length = text.left;

    while (length > 0 && text.at[length - 1] >= '0' && text.at[length - 1] <= '9')
        length--;
    length = length > 0 && text.at[length - 1] == ':' ? length - 1 : text.left;
    for (size_t i = length + 1; i < text.left; i++)
        reader->head->port = MIN(reader->head->port * 10 + text.at[i] - '0', UINT16_MAX + 1U);
    reader->host = hello_take_name(reader->head->name, text.at, length);
    return reader->host != HELLO_BAD;
}

static bool read_length(struct reader *reader, const struct head_field *field)
{
    char digits[LENGTH_DIGITS_MAX + 1];

    return text_format(digits, sizeof digits, "%.*s", (int)field->value.left, field->value.at) &&
           text_to_number(digits, INT64_MAX, &reader->head->length);
}

static bool read_coding(struct reader *reader, const struct head_field *field)
{
    reader->head->chunked = true;
    return !reader->head->is_old && cursor_equals(field->value, "chunked");
}

static bool read_upgrade(struct reader *reader, const struct head_field *field)
{
    static const char *const carriers[] = {"h2", "http", "spdy", "tls"};

    reader->head->upgrade = (size_t)(field->name.at - reader->start);
    for (size_t i = 0; i < ARRAY_LEN(carriers); i++)
        reader->head->upgrades_to_http |= cursor_contains(field->value, carriers[i]);
    return true;
}

/* A head has at most one field of each kind. */
enum kind {
    KIND_HOST,
    KIND_FRAMING,
    KIND_UPGRADE,
    KIND_COUNT,
};

static const struct known_field {
    const char *name;
    enum kind kind;
    bool (*read)(struct reader *reader, const struct head_field *field);
} known_fields[] = {
    {"host", KIND_HOST, read_host},
    {"content-length", KIND_FRAMING, read_length},
    {"transfer-encoding", KIND_FRAMING, read_coding},
    {"upgrade", KIND_UPGRADE, read_upgrade},
};

static const struct known_field *find_known_field(const struct head_field *field)
{
    for (size_t i = 0; i < ARRAY_LEN(known_fields); i++) {
        if (cursor_equals(field->name, known_fields[i].name))
            return &known_fields[i];
    }
    return NULL;
}

bool head_is_trailer(struct cursor line)
{
    struct head_field field;

    return split_field(line, &field) && !find_known_field(&field);
}

/* Some servers end a line at a bare LF and others do not, so a bare LF can hide a field. It is
 * therefore refused in a request that has a body or an upgrade. */
static enum hello finish(struct reader *reader)
{
    struct head *head = reader->head;

    if (reader->has_bare_line_feed && (head->chunked || head->length > 0 || head->upgrade))
        return HELLO_BAD;
    head->size = (size_t)(reader->rest.at - reader->start);
    if (reader->host != HELLO_NAMED)
        head->name[0] = '\0';
    return reader->host;
}

static enum hello read_fields(struct reader *reader)
{
    bool seen[KIND_COUNT] = {false};
    struct head_field field;

    for (struct cursor line; take_line(reader, &line);) {
        if (line.left == 0)
            return finish(reader);
        if (!split_field(line, &field))
            return HELLO_BAD;

        const struct known_field *known_field = find_known_field(&field);
        if (!known_field)
            continue;
        if (seen[known_field->kind] || !known_field->read(reader, &field))
            return HELLO_BAD;
        seen[known_field->kind] = true;
    }
    return HELLO_INCOMPLETE;
}

static bool ends_with(struct cursor text, const char *end)
{
    size_t length = strlen(end);

    return text.left >= length && memcmp(text.at + text.left - length, end, length) == 0;
}

/* Returns true for a line without "HTTP/1" that could still be served. Node's server accepts such a
 * line as a request, with any version or none, and reads its Host field. */
static bool looks_like_request(struct cursor line, size_t method)
{
    for (size_t i = 0; i < method; i++) {
        if (islower(line.at[i]))
            return false;
    }
    if (cursor_equals(line, "PRI * HTTP/2.0"))
        return false;
    take(&line, method);
    while (line.left > 0 && is_blank(line.at[0]))
        take(&line, 1);
    return line.left > 0 && (line.at[0] == '/' || line.at[0] == '*' ||
                             (cursor_contains(line, "://") && !cursor_contains(line, "rtsp://")));
}

/* A target that is an absolute URL is refused, because a server would take the host from that URL
 * and ignore the Host field. */
static enum hello read_request(struct reader *reader)
{
    struct cursor *text = &reader->rest, line;
    size_t method = 0;

    while (text->left > 0 && (text->at[0] == '\r' || text->at[0] == '\n'))
        take(text, 1);
    while (method < MIN(text->left, METHOD_MAX) && is_made_of(text->at[method], "-_"))
        method++;
    if (method < text->left && (method == 0 || !is_blank(text->at[method])))
        return HELLO_NAMELESS;
    if (!take_line(reader, &line))
        return HELLO_INCOMPLETE;
    if (!memmem(line.at, line.left, "HTTP/1", 6))
        return looks_like_request(line, method) ? HELLO_BAD : HELLO_NAMELESS;

    struct head *head = reader->head;
    head->is_old = ends_with(line, " HTTP/1.0");
    head->wants_no_body = method == 4 && memcmp(line.at, "HEAD", 4) == 0;
    if (has_control(line) || !(head->is_old || ends_with(line, " HTTP/1.1")) ||
        (line.at[method + 1] != '/' && line.at[method + 1] != '*'))
        return HELLO_BAD;
    head->method = take(&line, method);
    head->target = (struct cursor){line.at + 1, line.left - sizeof " HTTP/1.x"};
    head->fields = reader->rest;
    return read_fields(reader);
}

enum hello head_read(const uint8_t *data, size_t size, struct head *head)
{
    struct reader reader = {data, {data, MIN(size, HELLO_SIZE_MAX)}, head, HELLO_NAMELESS};

    *head = (struct head){0};

    enum hello result = read_request(&reader);
    return result == HELLO_INCOMPLETE && size >= HELLO_SIZE_MAX ? HELLO_BAD : result;
}

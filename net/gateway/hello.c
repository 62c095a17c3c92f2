#include "net/gateway/hello.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"

/* RFC 8446 and RFC 6066. */
#define RECORD_HANDSHAKE 22
#define RECORD_HEADER_SIZE 5
#define CLIENT_HELLO 1
#define VERSION_AND_RANDOM_SIZE 34
#define EXTENSION_SERVER_NAME 0

#define METHOD_MAX 24

/* Once a read has passed the end, every later one gives nothing. */
struct cursor {
    const uint8_t *at;
    size_t left;
    bool overrun;
};

static struct cursor take(struct cursor *cursor, size_t size)
{
    struct cursor taken = {cursor->at, size};

    if (cursor->overrun || size > cursor->left) {
        *cursor = (struct cursor){cursor->at, 0, true};
        return *cursor;
    }
    cursor->at += size;
    cursor->left -= size;
    return taken;
}

static size_t take_number(struct cursor *cursor, size_t width)
{
    struct cursor bytes = take(cursor, width);
    size_t number = 0;

    for (size_t i = 0; i < bytes.left; i++)
        number = number << 8 | bytes.at[i];
    return number;
}

static struct cursor take_counted(struct cursor *cursor, size_t width)
{
    return take(cursor, take_number(cursor, width));
}

static enum hello judge_name(char name[HOST_NAME_SIZE], const void *text, size_t length)
{
    uint32_t address;

    if (!host_name_clean(name, text, length))
        return HELLO_BAD;
    return address_parse(name, &address) ? HELLO_NAMELESS : HELLO_NAMED;
}

static enum hello read_client_hello(struct cursor body, char name[HOST_NAME_SIZE])
{
    enum hello result = HELLO_NAMELESS;
    unsigned names = 0;

    take(&body, VERSION_AND_RANDOM_SIZE);
    take_counted(&body, 1); /* the session */
    take_counted(&body, 2); /* ciphers */
    take_counted(&body, 1); /* compression */

    struct cursor extensions = body.left > 0 ? take_counted(&body, 2) : body;
    while (extensions.left > 0) {
        size_t type = take_number(&extensions, 2);
        struct cursor extension = take_counted(&extensions, 2);

        if (type != EXTENSION_SERVER_NAME)
            continue;

        struct cursor list = take_counted(&extension, 2);
        size_t kind = take_number(&list, 1);
        struct cursor text = take_counted(&list, 2);
        if (++names > 1 || kind != 0 || list.left > 0 || extension.left > 0)
            return HELLO_BAD;
        result = judge_name(name, text.at, text.left);
    }
    return extensions.overrun || body.overrun || body.left > 0 ? HELLO_BAD : result;
}

/* The hello may be cut into any number of records. */
static enum hello read_tls(struct cursor records, char name[HOST_NAME_SIZE])
{
    uint8_t message[HELLO_SIZE_MAX];

    for (size_t size = 0; records.left >= RECORD_HEADER_SIZE;) {
        if (take_number(&records, 1) != RECORD_HANDSHAKE || take_number(&records, 2) >> 8 != 3)
            return HELLO_BAD;

        struct cursor fragment = take_counted(&records, 2);
        memcpy(message + size, fragment.at, fragment.left);
        size += fragment.left;

        struct cursor whole = {message, size};
        if (size > 0 && take_number(&whole, 1) != CLIENT_HELLO)
            return HELLO_BAD;

        struct cursor body = take_counted(&whole, 3);
        if (!body.overrun)
            return read_client_hello(body, name);
    }
    return HELLO_INCOMPLETE;
}

/* False while the line has not ended. */
static bool take_line(struct cursor *text, struct cursor *line)
{
    const uint8_t *end = memchr(text->at, '\n', text->left);

    if (!end)
        return false;
    *line = take(text, (size_t)(end + 1 - text->at));
    line->left -= line->left > 1 && end[-1] == '\r' ? 2 : 1;
    return true;
}

static bool is_blank(uint8_t byte)
{
    return byte == ' ' || byte == '\t';
}

/* A host, perhaps with a port. */
static enum hello read_authority(struct cursor text, char name[HOST_NAME_SIZE])
{
    while (text.left > 0 && is_blank(text.at[0]))
        take(&text, 1);
    while (text.left > 0 && is_blank(text.at[text.left - 1]))
        text.left--;

    size_t length = text.left;
    while (length > 0 && text.at[length - 1] >= '0' && text.at[length - 1] <= '9')
        length--;
    return judge_name(name, text.at,
                      length > 0 && text.at[length - 1] == ':' ? length - 1 : text.left);
}

static enum hello read_headers(struct cursor text, char name[HOST_NAME_SIZE])
{
    enum hello result = HELLO_NAMELESS;
    unsigned hosts = 0;

    for (struct cursor line; take_line(&text, &line);) {
        const uint8_t *colon = memchr(line.at, ':', line.left);

        if (line.left == 0)
            return result;
        if (!colon || colon == line.at || is_blank(line.at[0]) || is_blank(colon[-1]) ||
            memchr(line.at, '\r', line.left))
            return HELLO_BAD;
        if (colon - line.at == 4 && strncasecmp((const char *)take(&line, 5).at, "host", 4) == 0)
            result = ++hosts == 1 ? read_authority(line, name) : HELLO_BAD;
    }
    return HELLO_INCOMPLETE;
}

/* A server takes the host from a target that is a whole URL, whatever Host says. */
static enum hello read_http(struct cursor text, char name[HOST_NAME_SIZE])
{
    struct cursor line;
    size_t method = 0;

    while (text.left > 0 && (text.at[0] == '\r' || text.at[0] == '\n'))
        take(&text, 1);
    while (method < MIN(text.left, METHOD_MAX) &&
           text_is_name((char[]){(char)text.at[method], 0}, 1, "-_"))
        method++;
    if (method < text.left && (method == 0 || !is_blank(text.at[method])))
        return HELLO_NAMELESS;
    if (!take_line(&text, &line))
        return HELLO_INCOMPLETE;
    if (!memmem(line.at, line.left, "HTTP/1", 6))
        return HELLO_NAMELESS;
    if (memchr(line.at, '\r', line.left))
        return HELLO_BAD;
    return line.at[method + 1] == '/' || line.at[method + 1] == '*' ? read_headers(text, name)
                                                                    : HELLO_BAD;
}

enum hello hello_read(const uint8_t *data, size_t size, char name[HOST_NAME_SIZE])
{
    struct cursor all = {data, MIN(size, HELLO_SIZE_MAX)};
    bool tls = size > 0 && data[0] == RECORD_HANDSHAKE && (size == 1 || data[1] == 3);
    enum hello result = tls ? read_tls(all, name) : read_http(all, name);

    if (result != HELLO_NAMED)
        name[0] = '\0';
    return result == HELLO_INCOMPLETE && size >= HELLO_SIZE_MAX ? HELLO_BAD : result;
}

#include "net/gateway/hello.h"

#include <string.h>

#include "base/text.h"
#include "net/gateway/cursor.h"
#include "net/gateway/head.h"

/* These constants are from RFC 8446 and RFC 6066. */
#define RECORD_HANDSHAKE 22
#define RECORD_HEADER_SIZE 5
#define CLIENT_HELLO 1
#define VERSION_AND_RANDOM_SIZE 34
#define EXTENSION_SERVER_NAME 0

static struct cursor take_counted(struct cursor *cursor, size_t width)
{
    return take(cursor, take_number(cursor, width));
}

enum hello hello_take_name(char name[HOST_NAME_SIZE], const void *text, size_t length)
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
    take_counted(&body, 1); /* the session id */
    take_counted(&body, 2); /* the cipher suites */
    take_counted(&body, 1); /* the compression methods */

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
        result = hello_take_name(name, text.at, text.left);
    }
    return extensions.overrun || body.overrun || body.left > 0 ? HELLO_BAD : result;
}

/* Reassembles the ClientHello, which may be split across any number of records, and parses it. */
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

bool hello_is_tls(const uint8_t *data, size_t size)
{
    return size > 0 && data[0] == RECORD_HANDSHAKE && (size == 1 || data[1] == 3);
}

enum hello hello_read(const uint8_t *data, size_t size, char name[HOST_NAME_SIZE])
{
    bool tls = hello_is_tls(data, size);
    struct head head = {0};
    enum hello result = tls ? read_tls((struct cursor){data, MIN(size, HELLO_SIZE_MAX)}, head.name)
                            : head_read(data, size, &head);

    text_copy(name, HOST_NAME_SIZE, result == HELLO_NAMED ? head.name : "");
    return result == HELLO_INCOMPLETE && size >= HELLO_SIZE_MAX ? HELLO_BAD : result;
}

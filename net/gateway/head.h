/* Reads the head of one HTTP/1 request (RFC 9112). It is strict wherever servers differ on which
 * host is meant, or on where the request ends. */
#pragma once

#include "net/gateway/cursor.h"
#include "net/gateway/hello.h"

struct head {
    size_t size;               /* 0 if the bytes are another protocol's */
    char name[HOST_NAME_SIZE]; /* empty if it names no host */
    bool wants_no_body;        /* the method is HEAD */
    bool chunked;
    uint64_t length;       /* of a body that is not chunked */
    size_t upgrade;        /* where its Upgrade field starts, or 0 */
    bool upgrades_to_http; /* to a protocol that can name hosts again, such as h2c */
};

/* `head` holds only after HELLO_NAMED or HELLO_NAMELESS. */
enum hello head_read(const uint8_t *data, size_t size, struct head *head);

/* True if `line`, which is without its end, is a field that may follow a chunked body. */
bool head_is_trailer(struct cursor line);

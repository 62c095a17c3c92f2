/* Parses the head of one HTTP/1 request (RFC 9112). The parser is strict wherever servers disagree
 * about which host is meant or where the request ends. */
#pragma once

#include "net/gateway/cursor.h"
#include "net/gateway/hello.h"

#define METHOD_MAX 24

/* Its cursors point into the bytes that were parsed. */
struct head {
    size_t size;               /* 0 if the bytes belong to another protocol */
    char name[HOST_NAME_SIZE]; /* empty if the request names no host */
    unsigned port;             /* that of the Host field, or 0 */
    struct cursor method, target, fields;
    bool is_old;        /* HTTP/1.0 */
    bool wants_no_body; /* the method is HEAD */
    bool chunked;
    uint64_t length;       /* the length of a body that is not chunked */
    size_t upgrade;        /* the offset of the Upgrade field, or 0 */
    bool upgrades_to_http; /* the upgrade is to a protocol that can name hosts again, such as h2c */
};

/* Parses the head at the start of `data`. `head` is valid only if the result is HELLO_NAMED or
 * HELLO_NAMELESS. */
enum hello head_read(const uint8_t *data, size_t size, struct head *head);

struct head_field {
    struct cursor name, value;
};

/* Takes the next field of a head. Returns false after taking the empty line, or at a line that is
 * no field, which stays in `rest`. */
bool head_take_field(struct cursor *rest, struct head_field *field);

/* Returns true if `line`, given without its CRLF, is a field that may follow a chunked body. */
bool head_is_trailer(struct cursor line);

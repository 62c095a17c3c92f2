/* Finds the host name in a client's first bytes: a TLS server name, or an HTTP Host. */
#pragma once

#include "net/rule.h"

/* The most that is read before a hello counts as bad. */
#define HELLO_SIZE_MAX (32 * KIB)

enum hello {
    HELLO_INCOMPLETE,
    HELLO_NAMED,
    HELLO_NAMELESS, /* another protocol, or one of these two with an address or no name */
    HELLO_BAD,      /* TLS or HTTP that a server could read otherwise than we do */
};

enum hello hello_read(const uint8_t *data, size_t size, char name[HOST_NAME_SIZE]);

/* Copies the host that a client has named, and says whether it is a name, an address or neither. */
enum hello hello_take_name(char name[HOST_NAME_SIZE], const void *text, size_t length);

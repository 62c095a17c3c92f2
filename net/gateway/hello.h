/* Finds the host name in a client's first bytes: a TLS server name, or an HTTP Host. */
#pragma once

#include "net/rule.h"

/* A hello that is still incomplete after this many bytes counts as bad. */
#define HELLO_SIZE_MAX (32 * KIB)

enum hello {
    HELLO_INCOMPLETE,
    HELLO_NAMED,
    HELLO_NAMELESS, /* another protocol, or TLS or HTTP with an address or no name */
    HELLO_BAD,      /* TLS or HTTP that a server could parse differently */
};

enum hello hello_read(const uint8_t *data, size_t size, char name[HOST_NAME_SIZE]);
bool hello_is_tls(const uint8_t *data, size_t size);

/* Copies the host that a client has named. Returns HELLO_NAMED for a name, HELLO_NAMELESS for an
 * address, and HELLO_BAD for anything else. */
enum hello hello_take_name(char name[HOST_NAME_SIZE], const void *text, size_t length);

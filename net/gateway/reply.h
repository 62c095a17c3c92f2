/* Parses a resolver's reply (RFC 1035). It uses only the records that answer the question: those of
 * the requested type, at the end of the name's chain of CNAMEs. */
#pragma once

#include <arpa/nameser.h>

#include "net/rule.h"

#define ANSWER_ADDRESSES_MAX 12 /* so that any answer fits in 512 bytes */

/* A lookup fails if its chain of CNAMEs has more names or more bytes than this. */
#define ALIASES_MAX 16
#define ALIASES_SIZE KIB

struct found {
    int code;               /* a response code, such as ns_r_noerror */
    const uint8_t *message; /* the resolver's whole answer, or NULL */
    size_t size;
    uint32_t addresses[ANSWER_ADDRESSES_MAX]; /* for ns_t_a; not yet checked against the policy */
    size_t count;
    uint32_t ttl;
    uint16_t type;
    /* The names that the CNAMEs lead to, in order. Each ends in a NUL, and an empty name ends the
     * list. */
    char aliases[ALIASES_SIZE];
    char owner[HOST_NAME_SIZE]; /* the last alias, or the queried name if there is none */
};

struct record {
    uint32_t ttl;
    const uint8_t *data; /* any names in it are uncompressed */
    size_t size;
    char target[HOST_NAME_SIZE]; /* the host that it points to, if any */
    uint8_t expanded[2 * NS_MAXCDNAME + 5 * NS_INT32SZ];
};

/* A position in a reply, for reply_next. Zero it before the first call. */
struct reply_cursor {
    ns_msg message;
    int next;
};

/* Returns true for the record types that the gateway understands well enough to pass on. That
 * excludes AAAA, because guests have no IPv6. It also excludes SVCB and HTTPS, which carry
 * addresses and keys that the gateway does not check. */
bool reply_knows_type(uint16_t type);

/* Parses a reply into `found`, which then points into `message`. A malformed reply gets the code
 * ns_r_servfail. */
void reply_read(struct found *found, const char *name, uint16_t type, const uint8_t *message,
                size_t size);

/* Reads the next record that answers the question, and skips malformed ones. Returns false at the
 * end. */
bool reply_next(const struct found *found, struct reply_cursor *cursor, struct record *record);

/* Finds the zone that contains `found->owner`, from an SOA record in the reply. Returns false if
 * there is none. The root zone does not count. */
bool reply_zone(const struct found *found, char zone[HOST_NAME_SIZE]);

/* Reads a resolver's reply (RFC 1035). Only the records that answer the question count: those of
 * the type that was asked for, at the end of the name's chain of CNAMEs. */
#pragma once

#include <arpa/nameser.h>

#include "net/rule.h"

#define ANSWER_ADDRESSES_MAX 12 /* so that any answer fits a plain datagram */

/* A longer chain of CNAMEs is a failure. */
#define ALIASES_MAX 16
#define ALIASES_SIZE KIB

struct found {
    int code;               /* ns_r_noerror and its kin */
    const uint8_t *message; /* the resolver's whole answer, or NULL */
    size_t size;
    uint32_t addresses[ANSWER_ADDRESSES_MAX]; /* for ns_t_a; not yet judged */
    size_t count;
    uint32_t ttl;
    uint16_t type;
    /* The names that the CNAMEs lead to, in order. Each ends in a NUL, and an empty one is last. */
    char aliases[ALIASES_SIZE];
    char owner[HOST_NAME_SIZE]; /* the last of them, or else the name that was asked for */
};

struct record {
    uint32_t ttl;
    const uint8_t *data; /* with no compressed name */
    size_t size;
    char target[HOST_NAME_SIZE]; /* the host that it points to, if any */
    uint8_t expanded[2 * NS_MAXCDNAME + 5 * NS_INT32SZ];
};

/* A place in a reply. Start with a zeroed one. */
struct reply_cursor {
    ns_msg message;
    int next;
};

/* True for the types whose records are understood well enough to be passed on. That leaves out
 * AAAA, as there is no IPv6, and SVCB and HTTPS, which carry addresses and keys that nobody checks.
 */
bool reply_knows_type(uint16_t type);

/* `found` then points into `message`. A malformed one gives ns_r_servfail. */
void reply_read(struct found *found, const char *name, uint16_t type, const uint8_t *message,
                size_t size);

/* Gives the records one by one, and skips those that are malformed. */
bool reply_next(const struct found *found, struct reply_cursor *cursor, struct record *record);

/* Finds the zone that the owner lies in, from an SOA record. The root does not count. */
bool reply_zone(const struct found *found, char zone[HOST_NAME_SIZE]);

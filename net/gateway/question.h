/* A guest's DNS query, and our answers to it (RFC 1035). Nothing of the query but its name and its
 * type is ever passed on. */
#pragma once

#include <arpa/nameser.h>

#include "net/rule.h"

#define ANSWER_ADDRESSES_MAX 12 /* so that any answer fits a plain datagram */

struct question {
    uint8_t message[NS_HFIXEDSZ + NS_MAXCDNAME + NS_QFIXEDSZ]; /* its header and its question */
    size_t size;
    char name[HOST_NAME_SIZE];
    uint16_t type;
};

/* Returns ns_r_noerror, or the code to answer with, or -1 if it deserves no answer. */
int question_read(struct question *question, const uint8_t *data, size_t size);

/* Each returns the answer's size. */
size_t question_answer(const struct question *question, int code, const uint32_t *addresses,
                       size_t count, uint32_t ttl, uint8_t answer[NS_PACKETSZ]);
/* Makes a resolver's answer to the same question the guest's. One that is larger than `room` is
 * replaced by one that says so. */
size_t question_adopt(const struct question *question, const uint8_t *given, size_t size,
                      uint8_t *answer, size_t room);

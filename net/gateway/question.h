/* A guest's DNS query, and our answers to it (RFC 1035). Nothing of the query but its name and its
 * type is ever passed on. */
#pragma once

#include "net/gateway/reply.h"

struct question {
    uint8_t message[NS_HFIXEDSZ + NS_MAXCDNAME + NS_QFIXEDSZ]; /* its header and its question */
    size_t size;
    char name[HOST_NAME_SIZE];
    uint16_t type;
};

/* Returns ns_r_noerror, or the code to answer with, or -1 if it deserves no answer. */
int question_read(struct question *question, const uint8_t *data, size_t size);

/* Returns the answer's size. */
size_t question_answer(const struct question *question, int code, const uint32_t *addresses,
                       size_t count, uint32_t ttl, uint8_t answer[NS_PACKETSZ]);

/* Adds a record, under the question's name and type, to an answer of `*size` bytes. If that would
 * pass `room`, it empties the answer, marks it as truncated and returns false. */
bool question_add_record(const struct question *question, const struct record *record,
                         uint8_t *answer, size_t *size, size_t room);

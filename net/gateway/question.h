/* Parses a guest's DNS query, and builds the answer to it (RFC 1035). The gateway forwards nothing
 * of a query except its name and type. */
#pragma once

#include "net/gateway/reply.h"

struct question {
    uint8_t message[NS_HFIXEDSZ + NS_MAXCDNAME + NS_QFIXEDSZ]; /* the header and the question */
    size_t size;
    char name[HOST_NAME_SIZE];
    uint16_t type;
};

/* Parses a query. Returns ns_r_noerror, or the error code to answer with, or -1 if the message
 * should get no answer. */
int question_read(struct question *question, const uint8_t *data, size_t size);

/* Builds an answer that has the response code `code` and the given addresses. Returns its size. */
size_t question_answer(const struct question *question, int code, const uint32_t *addresses,
                       size_t count, uint32_t ttl, uint8_t answer[NS_PACKETSZ]);

/* Appends a record with the question's name and type to an answer of `*size` bytes. If the answer
 * would exceed `room`, this empties it, marks it as truncated and returns false. */
bool question_add_record(const struct question *question, const struct record *record,
                         uint8_t *answer, size_t *size, size_t room);

#include "net/gateway/question.h"

#include <string.h>

/* Bits in the third and fourth bytes of the DNS header. */
#define IS_ANSWER 0x80
#define OPERATION 0x78
#define TRUNCATED 0x02
#define RECURSION_WANTED 0x01
#define RECURSION_OFFERED 0x80

#define QUESTION_COUNT 4
#define ANSWER_COUNT 6

static uint16_t read_16(const uint8_t *at)
{
    return (uint16_t)(at[0] << 8 | at[1]);
}

/* A label may not contain a dot, because one name could then pass for another. */
static bool read_name(struct question *question, const uint8_t *labels, size_t size)
{
    char text[NS_MAXCDNAME];

    memcpy(text, labels, size);
    for (size_t at = 0; at + 1 < size; at += labels[at] + 1U) {
        if (memchr(labels + at + 1, '.', labels[at]))
            return false;
        text[at] = '.';
    }
    return size > 2 && host_name_clean(question->name, text + 1, size - 2);
}

int question_read(struct question *question, const uint8_t *data, size_t size)
{
    size_t end = NS_HFIXEDSZ;

    if (size < NS_HFIXEDSZ || data[2] & IS_ANSWER)
        return -1;
    *question = (struct question){.size = NS_HFIXEDSZ};
    memcpy(question->message, data, NS_HFIXEDSZ);
    if (data[2] & OPERATION)
        return ns_r_notimpl;

    while (end < size && data[end] != 0 && data[end] <= NS_MAXLABEL)
        end += data[end] + 1U;
    if (read_16(data + QUESTION_COUNT) != 1 ||
        end + 1 + NS_QFIXEDSZ > MIN(size, sizeof question->message) || data[end] != 0)
        return ns_r_formerr;

    question->size = end + 1 + NS_QFIXEDSZ;
    question->type = read_16(data + end + 1);
    memcpy(question->message, data, question->size);
    if (!read_name(question, data + NS_HFIXEDSZ, end + 1 - NS_HFIXEDSZ)) {
        question->name[0] = '\0';
        return ns_r_nxdomain;
    }
    return read_16(data + end + 3) == ns_c_in ? ns_r_noerror : ns_r_refused;
}

size_t question_answer(const struct question *question, int code, const uint32_t *addresses,
                       size_t count, uint32_t ttl, uint8_t answer[NS_PACKETSZ])
{
    size_t size = question->size;

    memcpy(answer, question->message, size);
    answer[2] = IS_ANSWER | (answer[2] & (OPERATION | RECURSION_WANTED));
    answer[3] = RECURSION_OFFERED | (uint8_t)code;
    memset(answer + QUESTION_COUNT, 0, NS_HFIXEDSZ - QUESTION_COUNT);
    answer[QUESTION_COUNT + 1] = question->size > NS_HFIXEDSZ;

    for (size_t i = 0; i < MIN(count, ANSWER_ADDRESSES_MAX); i++) {
        uint32_t address = htonl(addresses[i]);

        question_add_record(question, &(struct record){ttl, (uint8_t *)&address, sizeof address},
                            answer, &size, NS_PACKETSZ);
    }
    return size;
}

bool question_add_record(const struct question *question, const struct record *record,
                         uint8_t *answer, size_t *size, size_t room)
{
    uint8_t *at = answer + *size;

    if (*size + NS_INT16SZ + NS_RRFIXEDSZ + record->size > room) {
        *size = question_answer(question, ns_r_noerror, NULL, 0, 0, answer);
        answer[2] |= TRUNCATED;
        return false;
    }
    NS_PUT16(NS_CMPRSFLGS << 8 | NS_HFIXEDSZ, at);
    NS_PUT16(question->type, at);
    NS_PUT16(ns_c_in, at);
    NS_PUT32(record->ttl, at);
    NS_PUT16(record->size, at);
    *size = (size_t)((uint8_t *)mempcpy(at, record->data, record->size) - answer);
    ns_put16(read_16(answer + ANSWER_COUNT) + 1U, answer + ANSWER_COUNT);
    return true;
}

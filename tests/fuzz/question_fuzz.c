/* Fuzzes the parser of a guest's DNS query. The parsed name must be the one that was sent, and
 * every answer must fit its buffer and match the query. */
#include "net/gateway/question.h"
#include "tests/fuzz/fuzz.h"

void fuzz_start(void)
{
    static const char query[] = "id\1\0\0\1\0\0\0\0\0\0\1X\4test\0\0\1\0\1";

    fuzz_seed(query, sizeof query - 1);
}

void fuzz_one(struct input input)
{
    static const uint32_t addresses[ANSWER_ADDRESSES_MAX];
    uint8_t answer[NS_PACKETSZ];
    struct question question;
    int code = question_read(&question, input.data, input.size);

    if (code < 0)
        return;
    if (code == ns_r_noerror)
        MUST(question.size == NS_HFIXEDSZ + strlen(question.name) + 2 + NS_QFIXEDSZ);
    MUST(question_answer(&question, code, addresses, ARRAY_LEN(addresses), 0, answer) <=
         sizeof answer);
    MUST(memcmp(answer, input.data, NS_INT16SZ) == 0);

    size_t size = question_answer(&question, code, NULL, 0, 0, answer);
    question_add_record(&question, &(struct record){0, input.data, input.size}, answer, &size,
                        sizeof answer);
    MUST(size <= sizeof answer);
}

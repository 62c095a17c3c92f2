/* Fuzzes the parser of a resolver's reply. The answer built from it must be well formed. */
#include "net/gateway/names.h"
#include "net/gateway/question.h"
#include "tests/fuzz/fuzz.h"

#define HEADER(answers) "id\x81\x80\0\1\0" answers "\0\0\0\0\1x\4test\0\0\1\0\1"
#define RECORD(type) "\0" type "\0\1\0\0\0\7\0"

void fuzz_start(void)
{
    static const char aliased[] =
        "\17" HEADER("\2") "\xc0\14" RECORD("\5") "\4\1y\xc0\16"
                                                  "\xc0\44" RECORD("\17") "\4\0\1\xc0\14";
    static const char zone[] =
        "\6" HEADER("\1") "\xc0\14" RECORD("\6") "\30\xc0\14\xc0\16twenty bytes of time";

    fuzz_seed(aliased, sizeof aliased - 1);
    fuzz_seed(zone, sizeof zone - 1);
}

void fuzz_one(struct input input)
{
    static const char query[] = "id\1\0\0\1\0\0\0\0\0\0\1x\4test\0\0\1\0\1";
    uint16_t type = (uint16_t)input_number(&input, 1);
    struct reply_cursor cursor = {0};
    uint8_t answer[NS_PACKETSZ];
    char zone[HOST_NAME_SIZE];
    struct question question;
    struct record record;
    struct found found;
    ns_msg parsed;

    input = input_take(&input, NS_MAXMSG);
    reply_read(&found, "x.test", type, input.data, input.size);
    MUST(found.count <= ANSWER_ADDRESSES_MAX && found.aliases[ALIASES_SIZE - 1] == '\0');
    MUST(!reply_zone(&found, zone) || name_is_within(found.owner, zone));

    MUST(question_read(&question, (const uint8_t *)query, sizeof query - 1) == ns_r_noerror);
    size_t size = question_answer(&question, ns_r_noerror, NULL, 0, 0, answer);
    while (reply_next(&found, &cursor, &record))
        question_add_record(&question, &record, answer, &size, sizeof answer);
    MUST(size <= sizeof answer && ns_initparse(answer, (int)size, &parsed) == 0);
}

#include "net/gateway/question.h"

#include <fcntl.h>

#include "base/socket.h"
#include "net/gateway/dns.h"
#include "tests/unit/test.h"

#define BYTES(literal) (const uint8_t *)(literal), sizeof(literal) - 1
#define HEADER "id\1\0\0\1\0\0\0\0\0\0"
#define ASKS_ADDRESS "\1X\4Test\0\0\1\0\1"

static struct question question;
static uint8_t answer[NS_PACKETSZ];

static const struct {
    const uint8_t *data;
    size_t size;
    int code;
} queries[] = {
    {BYTES(HEADER ASKS_ADDRESS), ns_r_noerror},
    {BYTES(HEADER ASKS_ADDRESS "more records"), ns_r_noerror},
    {BYTES("id\x81\0\0\1\0\0\0\0\0\0" ASKS_ADDRESS), -1},
    {BYTES("id\x28\0\0\1\0\0\0\0\0\0" ASKS_ADDRESS), ns_r_notimpl},
    {BYTES("id\1\0\0\2\0\0\0\0\0\0" ASKS_ADDRESS ASKS_ADDRESS), ns_r_formerr},
    {BYTES(HEADER "\1x\xc0\14\0\1\0\1"), ns_r_formerr},
    {BYTES(HEADER "\6x.test\0\0\1\0\1"), ns_r_nxdomain},
    {BYTES(HEADER "\2x\0\4test\0\0\1\0\1"), ns_r_nxdomain},
    {BYTES(HEADER "\0\0\2\0\1"), ns_r_nxdomain},
    {BYTES(HEADER "\1x\4test\0\0\1\0\3"), ns_r_refused},
};

TEST_EACH(only_one_plain_question_for_a_host_name_is_taken, queries)
{
    ck_assert_int_eq(question_read(&question, queries[row].data, queries[row].size),
                     queries[row].code);
    if (queries[row].code == ns_r_noerror) {
        ck_assert_str_eq(question.name, "x.test");
        ck_assert_uint_eq(question.type, ns_t_a);
    }
}

TEST(a_query_that_is_cut_short_is_never_taken)
{
    for (size_t size = 0; size < queries[0].size; size++)
        ck_assert_int_eq(question_read(&question, queries[0].data, size),
                         size < NS_HFIXEDSZ ? -1 : ns_r_formerr);
}

static void assert_answer(size_t size, const uint8_t *wanted, size_t wanted_size)
{
    ck_assert_uint_eq(size, wanted_size);
    ck_assert_mem_eq(answer, wanted, size);
}

TEST(an_answer_repeats_the_question_as_it_was_spelled)
{
    question_read(&question, BYTES(HEADER ASKS_ADDRESS "more records"));
    assert_answer(
        question_answer(&question, ns_r_noerror, &(uint32_t){IPV4(192, 0, 2, 1)}, 1, 7, answer),
        BYTES("id\x81\x80\0\1\0\1\0\0\0\0" ASKS_ADDRESS "\xc0\14\0\1\0\1\0\0\0\7\0\4\xc0\0\2\1"));
    assert_answer(question_answer(&question, ns_r_nxdomain, NULL, 0, 0, answer),
                  BYTES("id\x81\x83\0\1\0\0\0\0\0\0" ASKS_ADDRESS));
}

TEST(the_longest_name_with_too_many_addresses_fits_a_datagram)
{
    static const uint32_t addresses[100];
    uint8_t query[NS_PACKETSZ] = HEADER, *labels = query + NS_HFIXEDSZ;

    memset(labels, 'x', 254);
    labels[0] = labels[64] = labels[128] = 63;
    labels[192] = 61;
    labels[256] = labels[258] = 1;
    ck_assert_int_eq(question_read(&question, query, sizeof query), ns_r_noerror);
    ck_assert_uint_le(question_answer(&question, 0, addresses, ARRAY_LEN(addresses), 0, answer),
                      NS_PACKETSZ);
    labels[192] = 62;
    labels[254] = 'x';
    ck_assert_int_eq(question_read(&question, query, sizeof query), ns_r_formerr);
}

TEST(a_name_that_fills_the_largest_message_is_refused)
{
    static uint8_t query[NS_MAXMSG] = HEADER;

    memset(query + NS_HFIXEDSZ, 63, sizeof query - NS_HFIXEDSZ);
    ck_assert_int_eq(question_read(&question, query, sizeof query), ns_r_formerr);
}

static const struct {
    uint16_t size;
    bool refused;
} claims[] = {{2 * KIB, false}, {2 * KIB + 1, true}, {UINT16_MAX, true}};

TEST_EACH(a_client_that_announces_too_long_a_query_is_hung_up_on, claims)
{
    static struct gateway gateway;
    int listener = socket_listen(AT_FDCWD, "dns", SOCK_STREAM, &err);
    int client = socket_connect(AT_FDCWD, "dns", SOCK_STREAM, &err);

    assert_ok(loop_open(&gateway.loop, &err));
    assert_ok(dns_open(&gateway, socket(AF_UNIX, SOCK_DGRAM, 0), listener, &err));
    MUST(write(client, &(uint16_t){htons(claims[row].size)}, 2) == 2);
    for (int i = 0; i < 3; i++)
        loop_turn(&gateway.loop, 0);
    ck_assert_int_eq(at_end(client), claims[row].refused);
}

TEST(a_record_that_does_not_fit_leaves_an_answer_that_says_so)
{
    const struct record record = {7, BYTES("data")};

    question_read(&question, BYTES(HEADER ASKS_ADDRESS));

    size_t size = question_answer(&question, ns_r_noerror, NULL, 0, 0, answer), room = size + 16;
    ck_assert(question_add_record(&question, &record, answer, &size, room));
    assert_answer(
        size, BYTES("id\x81\x80\0\1\0\1\0\0\0\0" ASKS_ADDRESS "\xc0\14\0\1\0\1\0\0\0\7\0\4data"));
    ck_assert(!question_add_record(&question, &record, answer, &size, room + 15));
    assert_answer(size, BYTES("id\x83\x80\0\1\0\0\0\0\0\0" ASKS_ADDRESS));
}

#include "service/wire/link.h"

#include "tests/unit/test.h"

static const uint32_t header[] = {LINK_DATA, 2};

/* On a packet socket, each piece takes a read of its own. */
static struct link receiving(size_t first, size_t second)
{
    int ends[2];

    MUST(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    MUST(write(ends[1], header, first) == (ssize_t)first);
    if (second > 0) {
        MUST(write(ends[1], (const char *)header + first, second) == (ssize_t)second);
        MUST(write(ends[1], "hi", 2) == 2);
    }
    close(ends[1]);
    return (struct link){ends[0], .socket = -1};
}

TEST_ROWS(a_header_may_arrive_in_two_pieces, sizeof header - 1)
{
    AUTO(link_close) struct link link = receiving((size_t)row + 1, sizeof header - (size_t)row - 1);

    assert_ok(link_receive(&link, LINK_DATA_MAX, &err));
    ck_assert_int_eq(link.kind, LINK_DATA);
    ck_assert_str_eq(link.data, "hi");
}

TEST(half_a_header_is_a_call_that_was_cut_off)
{
    AUTO(link_close) struct link link = receiving(3, 0);

    assert_fails(link_receive(&link, LINK_DATA_MAX, &err), ECANCELED, "cut off");
}

#include "base/relay.h"

#include <poll.h>
#include <sys/socket.h>

#include "tests/unit/test.h"

#define TURNS_MAX 1000

static struct loop loop;
static struct relay relay;
static enum relay_state state;
static uint64_t allowance = UINT64_MAX;
static int client, server;

static void step(struct relay *ready)
{
    if (state == RELAY_OPEN)
        state = relay_step(ready, &allowance);
}

/* Fails if the relay spins. */
static void settle(void)
{
    for (int turn = 0; state == RELAY_OPEN && poll(&(struct pollfd){loop.fd, POLLIN}, 1, 0) > 0;
         turn++) {
        MUST(turn < TURNS_MAX);
        loop_turn(&loop, 0);
    }
}

static int make_pair(int *outer)
{
    int ends[2];

    MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    *outer = ends[1];
    return ends[0];
}

static void start(void)
{
    assert_ok(loop_open(&loop, &err));
    assert_ok(relay_open(&relay, &loop, make_pair(&client), step));
    relay.ends[1].socket.fd = make_pair(&server);
    step(&relay);
}

TEST(an_answer_still_passes_after_a_half_close)
{
    start();
    send_text(client, "question");
    shutdown(client, SHUT_WR);
    settle();
    ck_assert_str_eq(receive_text(server), "question");
    ck_assert(at_end(server) && !at_end(client) && state == RELAY_OPEN);

    send_text(server, "answer");
    close(server);
    settle();
    ck_assert_str_eq(receive_text(client), "answer");
    ck_assert(at_end(client) && state == RELAY_FINISHED);
    ck_assert(relay.ends[0].bytes_read == 8 && relay.ends[1].bytes_read == 6);
}

TEST(a_slow_reader_holds_the_writer_back_and_gets_every_byte_before_the_end)
{
    static uint8_t sent[2 * MIB], received[sizeof sent];
    size_t written = 0, taken = 0;
    bool held_back = false;

    start();
    random_fill(1, sent, sizeof sent);
    for (uint64_t seed = 1; taken < sizeof sent;) {
        if (written < sizeof sent) {
            ssize_t count = write(client, sent + written, sizeof sent - written);

            held_back |= count < 0;
            written += (size_t)MAX(count, 0);
        }
        if (written == sizeof sent)
            shutdown(client, SHUT_WR);
        settle();

        size_t wanted = 1 + random_below(&seed, 16 * KIB);
        ssize_t count = read(server, received + taken, MIN(wanted, sizeof sent - taken));
        MUST(count > 0);
        taken += (size_t)count;
    }
    settle();
    ck_assert(held_back && at_end(server) && memcmp(sent, received, sizeof sent) == 0);
}

TEST(reading_stops_at_the_allowance_and_goes_on_with_a_new_one)
{
    allowance = 3;
    start();
    send_text(client, "abcde");
    settle();
    ck_assert_str_eq(receive_text(server), "abc");
    allowance = 10;
    step(&relay);
    ck_assert_str_eq(receive_text(server), "de");
    ck_assert_uint_eq(allowance, 8);
}

/* The request that it leaves unread is with the relay still, or in its own socket. */
TEST_ROWS(a_server_that_answers_and_closes_without_reading_is_heard, 2)
{
    start();
    send_text(client, "upload");
    if (row == 1)
        settle();
    send_text(server, "no");
    close(server);
    settle();
    ck_assert_str_eq(receive_text(client), "no");
    ck_assert_int_eq(state, RELAY_BROKEN);
}

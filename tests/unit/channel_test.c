#include "guest/channel.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "tests/unit/fakes/frames.h"
#include "tests/unit/test.h"

static struct channel ours, theirs;
static struct frames frames;
static struct frame frame;

static void connect_both(size_t frame_max)
{
    int ends[2];

    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    assert_ok(channel_open(&ours, ends[0], frame_max, &err));
    assert_ok(channel_open(&theirs, ends[1], frame_max, &err));
}

static void hear_frames(size_t frame_max)
{
    assert_ok(channel_open(&ours, socket_holding(SOCK_STREAM, frames.data, frames.size), frame_max,
                           &err));
}

TEST(a_frame_is_a_little_endian_header_and_both_parts)
{
    char sent[13];

    connect_both(16);
    assert_ok(channel_send(&ours, FRAME_STDOUT, "ab", 2, "cde", 3, &err));
    assert_ok(channel_read(&theirs, sent, sizeof sent, &err));
    ck_assert_mem_eq(sent, "\5\0\0\0\50\0\1\0abcde", sizeof sent);
}

TEST(a_frame_larger_than_the_sockets_buffer_arrives_whole)
{
    static uint8_t data[FRAME_EXEC_MAX];

    random_fill(1, data, sizeof data);
    connect_both(sizeof data);
    if (fork() == 0)
        _exit(channel_send(&theirs, FRAME_EXEC, data, MIB + 1, data + MIB + 1, MIB - 1, &err));
    assert_ok(channel_expect(&ours, FRAME_EXEC, &frame, &err));
    ck_assert(frame.size == sizeof data && memcmp(frame.data, data, sizeof data) == 0);
}

TEST(the_limit_on_a_frame_is_exact)
{
    frames_add_text(&frames, FRAME_DATA, "1234");
    frames_add_text(&frames, FRAME_DATA, "12345");
    hear_frames(4);
    assert_ok(channel_receive(&ours, &frame, &err));
    ck_assert_str_eq((char *)frame.data, "1234");
    assert_fails(channel_receive(&ours, &frame, &err), EPROTO, "5 bytes is too large");
}

TEST(the_largest_claim_is_refused_before_any_of_it_has_come)
{
    frames_add_text(&frames, FRAME_EXEC, "");
    memset(frames.data + offsetof(struct frame_header, size), 0xff, sizeof(uint32_t));
    hear_frames(FRAME_EXEC_MAX);
    assert_fails(channel_receive(&ours, &frame, &err), EPROTO, "the limit is 2097152");
}

TEST(another_version_is_refused)
{
    frames_add_text(&frames, FRAME_DONE, "");
    frames.data[offsetof(struct frame_header, version)]++;
    hear_frames(4);
    assert_fails(channel_receive(&ours, &frame, &err), EPROTO, "version 2, not 1");
}

TEST_ROWS(a_frame_that_is_cut_anywhere_is_a_lost_peer, sizeof(struct frame_header) + 4)
{
    frames_add_text(&frames, FRAME_DATA, "1234");
    frames.size = (size_t)row;
    hear_frames(4);
    assert_fails(channel_receive(&ours, &frame, &err), ECONNRESET, "was closed");
}

TEST(sending_to_a_lost_peer_raises_no_signal)
{
    hear_frames(4);
    assert_fails(channel_send_empty(&ours, FRAME_DONE, &err), ECONNRESET, "was closed");
}

static const int codes[][2] = {
    {ENOSPC, ENOSPC}, {EHWPOISON, EHWPOISON}, {EHWPOISON + 1, EIO}, {0, EIO},        {-1, EIO},
    {ESRCH, EIO},     {EBUSY, EIO},           {ECONNRESET, EIO},    {ECANCELED, EIO}};

TEST_EACH(a_failure_becomes_a_printable_error_with_a_code_that_is_the_peers_to_give, codes)
{
    connect_both(64);
    channel_send_failure(&theirs, &(struct error){codes[row][0], "no\033room"});
    assert_fails(channel_receive(&ours, &frame, &err), codes[row][1], "no?room");
}

TEST(a_failure_without_words_still_has_a_message)
{
    connect_both(64);
    channel_send_failure(&theirs, &(struct error){ENOSPC, ""});
    assert_fails(channel_receive(&ours, &frame, &err), ENOSPC, "no reason");
}

static bool keep_waiting_twice(void *count)
{
    return ++*(int *)count <= 2;
}

TEST(silence_fails_once_the_callback_stops_waiting)
{
    int count = 0;

    connect_both(4);
    ours.timeout_ms = 1;
    ours.keep_waiting = keep_waiting_twice;
    ours.context = &count;
    assert_fails(channel_receive(&ours, &frame, &err), ETIMEDOUT, "does not answer");
    ck_assert_int_eq(count, 3);
}

TEST(the_deadline_holds_against_a_peer_that_keeps_talking)
{
    frames_add_text(&frames, FRAME_DONE, "");
    frames_add_text(&frames, FRAME_DONE, "");
    hear_frames(4);
    assert_ok(channel_receive(&ours, &frame, &err));
    ours.deadline = clock_now();
    assert_fails(channel_receive(&ours, &frame, &err), ETIMEDOUT, "too long");
}

TEST(a_payload_is_taken_apart_within_its_size)
{
    char taken[4];

    frame = (struct frame){FRAME_DATA, 7, (uint8_t *)"a\0cdefg"};
    ck_assert_ptr_null(frame_text(&frame, 7, &err));
    assert_ok(frame_take(&frame, taken, sizeof taken, &err));
    ck_assert_mem_eq(taken, "a\0cd", sizeof taken);
    assert_fails(frame_take(&frame, taken, sizeof taken, &err), EPROTO, "too short");
    ck_assert_ptr_null(frame_text(&frame, 2, &err));
    ck_assert_pstr_eq(frame_text(&frame, 3, &err), "efg");
}

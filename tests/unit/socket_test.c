#include "base/socket.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "tests/unit/test.h"

static int ends[2];
static char buffer[8];

static void open_pair(int type)
{
    MUST(socketpair(AF_UNIX, type, 0, ends) == 0);
}

static void send_copies(int fd, size_t count)
{
    struct fd_list list = {.count = count};

    for (size_t i = 0; i < count; i++)
        list.fds[i] = fd;
    ck_assert_int_eq(socket_send(ends[0], "x", 1, &list), 1);
}

TEST(descriptors_are_appended_and_close_on_exec)
{
    struct fd_list list = {0};

    open_pair(SOCK_STREAM);
    for (size_t size = 1; size <= 2; size++) {
        send_copies(file_holding("ab", size), 1);
        ck_assert_int_eq(socket_receive(ends[1], buffer, sizeof buffer, &list), 1);
    }
    ck_assert_uint_eq(list.count, 2);
    ck_assert(length_of(list.fds[0]) == 1 && length_of(list.fds[1]) == 2);
    ck_assert_int_eq(fcntl(list.fds[1], F_GETFD), FD_CLOEXEC);
}

static const size_t counts_held[] = {SOCKET_FDS_MAX - 1, SOCKET_FDS_MAX};

TEST_EACH(more_descriptors_than_fit_is_an_error_and_leaks_none, counts_held)
{
    struct fd_list list = {0};
    int probe[2];

    open_pair(SOCK_STREAM);
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, probe) == 0);
    send_copies(probe[0], counts_held[row]);
    send_copies(probe[0], 2);
    close(probe[0]);

    ck_assert_int_eq(socket_receive(ends[1], buffer, sizeof buffer, &list), 1);
    ck_assert(socket_receive(ends[1], buffer, sizeof buffer, &list) == -1 && errno == EMSGSIZE);
    ck_assert_uint_le(list.count, SOCKET_FDS_MAX);
    ck_assert(!at_end(probe[1]));
    fd_list_close(&list);
    ck_assert(at_end(probe[1]));
}

TEST(an_unexpected_descriptor_is_an_error)
{
    open_pair(SOCK_STREAM);
    send_copies(file_holding("", 0), 1);
    ck_assert(socket_receive(ends[1], buffer, sizeof buffer, NULL) == -1 && errno == EMSGSIZE);
}

TEST(a_cut_message_is_an_error)
{
    open_pair(SOCK_SEQPACKET);
    send_text(ends[0], "12345678");
    send_text(ends[0], "123456789");
    ck_assert_int_eq(socket_receive(ends[1], buffer, sizeof buffer, NULL), sizeof buffer);
    ck_assert(socket_receive(ends[1], buffer, sizeof buffer, NULL) == -1 && errno == EMSGSIZE);
}

TEST(sending_to_a_closed_end_raises_no_signal)
{
    open_pair(SOCK_STREAM);
    close(ends[1]);
    ck_assert(socket_send(ends[0], "x", 1, NULL) == -1 && errno == EPIPE);
}

TEST(a_folder_too_long_for_an_address_works_through_its_descriptor)
{
    char name[200] = "";

    memset(name, 'a', sizeof name - 1);
    assert_fails(socket_listen(AT_FDCWD, name, SOCK_STREAM, &err), ENAMETOOLONG, "cannot listen");
    MUST(mkdir(name, 0700) == 0);

    int dir = open(name, O_PATH | O_CLOEXEC);
    assert_ok(socket_listen(dir, "socket", SOCK_STREAM, &err));
    assert_ok(socket_connect(dir, "socket", SOCK_STREAM, &err));
    ck_assert_int_eq(faccessat(dir, "socket", F_OK, 0), 0);
}

TEST(a_name_in_use_is_not_taken_over)
{
    assert_ok(socket_listen(AT_FDCWD, "socket", SOCK_STREAM, &err));
    assert_fails(socket_listen(AT_FDCWD, "socket", SOCK_STREAM, &err), EADDRINUSE, "socket");
    assert_contains(err.hint, "remove it");
}

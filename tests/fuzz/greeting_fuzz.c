/* The line that a host program sends to vsock. An input is the size of each write, then the text.
 */
#include <sys/epoll.h>

#include "base/socket.h"
#include "tests/fuzz/fuzz.h"
#include "virtio/vsock_stream.h"

void fuzz_start(void)
{
    fuzz_seed_text("\x7f"
                   "CONNECT 52\ndata");
    fuzz_seed_text("\x01"
                   "connect 4294967295\r\n");
}

/* A greeting that is accepted takes its line, and not a byte more. */
static void check_rest(int fd, struct input sent)
{
    const uint8_t *newline = memchr(sent.data, '\n', sent.size);
    uint8_t rest[UINT8_MAX + 1];
    ssize_t count = recv(fd, rest, sizeof rest, 0);

    MUST(newline && !memchr(sent.data, '\0', (size_t)(newline - sent.data)));
    MUST(MAX(count, 0) == sent.data + sent.size - (newline + 1));
}

void fuzz_one(struct input input)
{
    size_t step = 1 + input_number(&input, 1);
    struct input sent = {input.data, 0};
    struct stream stream;
    int ends[2];

    MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    stream_accept(&stream, ends[0], 1);
    while (input.size > 0 && stream.state == STREAM_GREETING) {
        struct input piece = input_take(&input, step);

        MUST(socket_send(ends[1], piece.data, piece.size, NULL) == (ssize_t)piece.size);
        sent.size += piece.size;
        stream_on_socket(&stream, EPOLLIN);
    }
    if (stream.state == STREAM_REQUESTED)
        check_rest(ends[0], sent);

    close(ends[1]);
    stream_on_socket(&stream, EPOLLIN | EPOLLHUP);
    MUST(stream_is_finished(&stream));
    stream_free(&stream);
    close(ends[0]);
}

/*
 * A guest's end of vsock streams, which BusyBox lacks.
 *
 *   vsock_peer echo PORT   returns once it listens, and echoes one stream after another
 *   vsock_peer send PORT   copies stdin to that port of the host
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

static int copy(int from, int to)
{
    char buffer[4096];
    ssize_t size;
    while ((size = read(from, buffer, sizeof buffer)) > 0) {
        if (send(to, buffer, size, MSG_NOSIGNAL) != size)
            return EXIT_FAILURE;
    }
    return size < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static _Noreturn void echo(int listener, const struct sockaddr_vm *address)
{
    if (bind(listener, (const struct sockaddr *)address, sizeof *address) < 0 ||
        listen(listener, 1) < 0 || daemon(0, 0) < 0)
        err(EXIT_FAILURE, "cannot listen");
    for (;;) {
        int stream = accept(listener, NULL, NULL);
        if (stream < 0)
            err(EXIT_FAILURE, "cannot accept");
        copy(stream, stream);
        close(stream);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3 || (strcmp(argv[1], "echo") != 0 && strcmp(argv[1], "send") != 0))
        errx(EXIT_FAILURE, "usage: vsock_peer echo|send PORT");
    int fd = socket(AF_VSOCK, SOCK_STREAM, 0);
    if (fd < 0)
        err(EXIT_FAILURE, "cannot make a socket");

    struct sockaddr_vm address = {
        .svm_family = AF_VSOCK,
        .svm_cid = VMADDR_CID_ANY,
        .svm_port = strtoul(argv[2], NULL, 10),
    };
    if (strcmp(argv[1], "echo") == 0)
        echo(fd, &address);

    address.svm_cid = VMADDR_CID_HOST;
    if (connect(fd, (const struct sockaddr *)&address, sizeof address) < 0)
        err(EXIT_FAILURE, "cannot connect");
    return copy(STDIN_FILENO, fd);
}

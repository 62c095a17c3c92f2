/* dayfly-screenshot is a command in the browser template. It is a thin client of the browser's
 * service, and templates/browser/screenshot.py describes their protocol. It is written in C because
 * an interpreter would start too slowly. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/io.h"
#include "base/socket.h"

#define SERVICE "/run/dayfly/screenshot"
#define ANSWER_MAX (1024 * MIB)

#define USAGE                                                                                    \
    "usage: dayfly-screenshot [url=URL] [format=png|pdf] [width=N] [height=N] [full-page=yes]\n" \
    "Writes the frontmost page to stdout, after leading it to URL if one is given."

struct head {
    uint32_t failed, size; /* big-endian */
};

static int send_words(int service, char **words)
{
    size_t size = 0;

    for (char **word = words; *word; word++)
        size += strlen(*word) + 1;
    TRY(io_write(service, &(uint32_t){htonl((uint32_t)size)}, sizeof(uint32_t)));
    for (char **word = words; *word; word++)
        TRY(io_write(service, *word, strlen(*word) + 1));
    return 0;
}

static int shoot(char **words, struct error *err)
{
    AUTO(blob_free) struct blob body = {0};
    AUTO_CLOSE int service = socket_connect(AT_FDCWD, SERVICE, SOCK_STREAM, err);
    struct head head;

    TRY(service);
    if (send_words(service, words) < 0 ||
        io_read(service, &head, sizeof head) != (ssize_t)sizeof head ||
        file_read_fd(service, ANSWER_MAX, &body, err) < 0 || body.size != ntohl(head.size))
        return error_set(err, EIO, "the browser's service broke off");
    if (head.failed)
        return error_set(err, EIO, "%s", (char *)body.data);
    if (io_write(STDOUT_FILENO, body.data, body.size) < 0)
        return error_errno(err, "cannot write the output");
    return 0;
}

int main(int argc, char **argv)
{
    struct error err;

    if (argc > 1 && strcmp(argv[1], "--help") == 0)
        return puts(USAGE) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    if (shoot(argv + (argc > 0), &err) == 0)
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", err.message);
    return EXIT_FAILURE;
}

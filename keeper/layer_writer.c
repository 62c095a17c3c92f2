#include "keeper/layer_writer.h"

#include <errno.h>
#include <poll.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/loop.h"
#include "base/socket.h"

/* For this long the writer writes only the pieces that a child asks for, so that it does not
 * compete with the children's start. */
#define HEAD_START_MS 50

struct reader {
    struct watch socket;
    struct writer *writer;
    SLIST_ENTRY(reader) link;
};

struct writer {
    struct deferred_layer *deferred;
    struct loop loop;
    struct watch keepers;
    SLIST_HEAD(, reader) readers;
    int64_t begin_at; /* when it begins to write the pieces that nobody has asked for */
    struct error *err;
    bool failed;
};

static void writer_close(struct writer *writer)
{
    for (struct reader *reader; (reader = SLIST_FIRST(&writer->readers)); free(reader)) {
        SLIST_REMOVE_HEAD(&writer->readers, link);
        loop_drop(&writer->loop, &reader->socket);
    }
    loop_close(&writer->loop);
}

static bool answer(const struct reader *reader, uint64_t piece)
{
    return socket_send(reader->socket.fd, &piece, sizeof piece, NULL) == sizeof piece;
}

/* A VMM is not trusted. One that sends nonsense, or does not read its answers, is cut off. */
static void on_request(struct watch *watch, uint32_t events)
{
    struct reader *reader = CONTAINER_OF(watch, struct reader, socket);
    struct writer *writer = reader->writer;
    uint64_t piece;

    (void)events;
    bool valid = socket_receive(watch->fd, &piece, sizeof piece, NULL) == sizeof piece &&
                 piece < writer->deferred->pieces.count;
    if (valid && !writer->failed)
        writer->failed = deferred_write(writer->deferred, piece, writer->err) < 0;
    if (!valid || writer->failed || !answer(reader, piece))
        loop_drop(&writer->loop, watch);
}

static void add_reader(struct writer *writer, int fd)
{
    struct reader *reader = malloc(sizeof *reader);

    if (!reader) {
        close(fd);
        return;
    }
    *reader = (struct reader){{fd, on_request}, writer};
    SLIST_INSERT_HEAD(&writer->readers, reader, link);
    loop_watch(&writer->loop, &reader->socket, EPOLLIN);
}

/* Returns false if no message is waiting. */
static bool take_message(struct writer *writer)
{
    AUTO(fd_list_close) struct fd_list sent = {0};
    ssize_t size = socket_receive(writer->keepers.fd, &(char){0}, 1, &sent);

    if (sent.count > 0)
        add_reader(writer, sent.fds[--sent.count]);
    else
        writer->begin_at = 0;
    return size > 0;
}

static void on_keepers(struct watch *watch, uint32_t events)
{
    struct writer *writer = CONTAINER_OF(watch, struct writer, keepers);

    (void)events;
    if (!take_message(writer))
        loop_watch(&writer->loop, watch, 0);
}

/* After the shutdown no keeper can send a connection, so every connection that was sent is told.
 * The keepers are told last, because the parent's keeper may then kill this process. */
static void announce_completion(struct writer *writer)
{
    const struct reader *reader;

    shutdown(writer->keepers.fd, SHUT_RD);
    while (take_message(writer))
        continue;
    SLIST_FOREACH(reader, &writer->readers, link)
    answer(reader, DEFERRED_ALL);
    socket_send(writer->keepers.fd, "", 1, NULL);
}

int layer_writer_run(struct deferred_layer *deferred, int socket, struct error *err)
{
    AUTO(writer_close)
    struct writer writer = {deferred, .loop.fd = -1, .keepers = {socket, on_keepers},
                            .begin_at = deadline_in_ms(HEAD_START_MS), .err = err};

    TRY(loop_open(&writer.loop, err));
    if (loop_watch(&writer.loop, &writer.keepers, EPOLLIN) < 0)
        return error_errno(err, "cannot watch the children");
    while (deferred->left > 0) {
        loop_turn(&writer.loop, writer.begin_at);
        if (writer.failed)
            return -1;
        if (clock_now() >= writer.begin_at)
            TRY(deferred_write_next(deferred, err));
    }
    announce_completion(&writer);
    return 0;
}

int layer_writer_connect(int writer)
{
    AUTO_CLOSE int theirs = -1;
    AUTO_CLOSE int ours = socket_pair(SOCK_SEQPACKET | SOCK_NONBLOCK, &theirs, &(struct error){0});

    return ours < 0 || socket_send(writer, "", 1, &(struct fd_list){{theirs}, 1}) < 0
               ? -1
               : fd_take(&ours);
}

void layer_writer_hurry(int writer)
{
    socket_send(writer, "", 1, NULL);
}

int layer_writer_await(int writer, struct error *err)
{
    layer_writer_hurry(writer);
    io_wait(writer, POLLIN, NEVER);
    if (recv(writer, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) != 1)
        return error_set(err, EIO, "the memory of its fork could not be written");
    return 0;
}

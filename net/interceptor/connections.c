#include "net/interceptor/connections.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/queue.h>

#include <openssl/err.h>

#include "base/socket.h"
#include "net/gateway/event.h"
#include "net/interceptor/conversation.h"
#include "net/interceptor/interceptor.h"
#include "net/interceptor/tls.h"

/* After this many rounds of reading and writing, other connections get their turn. */
#define ROUNDS_MAX 16

struct end {
    struct watch socket;
    struct connection *connection;
    struct party *party;
    BIO *input, *output;
    SSL *session;    /* owns `input` and `output`; NULL for plain HTTP */
    uint32_t awaits; /* the events that would let this end go on */
    bool is_shut;    /* nothing more is written to it */
};

struct connection {
    struct conversation conversation;
    struct end guest, host;
    LIST_ENTRY(connection) link;
};

static struct loop *events;
static const struct secrets *current;
static LIST_HEAD(, connection) connections;
static unsigned connection_count;

static void end_close(struct end *end, bool resets)
{
    static const struct linger at_once = {.l_onoff = 1};

    if (resets)
        setsockopt(end->socket.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    if (!end->session) {
        BIO_free_all(end->input);
        BIO_free_all(end->output);
    }
    SSL_free(end->session);
    loop_drop(events, &end->socket);
}

static void finish(struct connection *connection, bool resets)
{
    end_close(&connection->guest, resets);
    end_close(&connection->host, false);
    conversation_free(&connection->conversation);
    LIST_REMOVE(connection, link);
    connection_count--;
    free(connection);
}

enum outcome {
    MOVED,
    BLOCKED,
    ENDED,
    FAILED,
};

/* Classifies the result of a read or a write, and notes what a blocked one waits for. */
static enum outcome classify(struct end *end, int result, BIO *plain, uint32_t plain_event)
{
    if (result > 0)
        return MOVED;
    if (!end->session) {
        end->awaits |= BIO_should_retry(plain) ? plain_event : 0;
        return BIO_should_retry(plain) ? BLOCKED : result == 0 ? ENDED : FAILED;
    }

    int code = SSL_get_error(end->session, result);
    end->awaits |= code == SSL_ERROR_WANT_READ    ? EPOLLIN
                   : code == SSL_ERROR_WANT_WRITE ? EPOLLOUT
                                                  : 0;
    return code == SSL_ERROR_WANT_READ || code == SSL_ERROR_WANT_WRITE ? BLOCKED
           : code == SSL_ERROR_ZERO_RETURN                             ? ENDED
                                                                       : FAILED;
}

/* This and the next function return true if they have changed anything. */
static bool receive(struct end *end)
{
    struct party *party = end->party;
    uint8_t *room = buffer_reserve(&party->sent, STEP_SIZE);

    ERR_clear_error();

    int count = end->session ? SSL_read(end->session, room, STEP_SIZE)
                             : BIO_read(end->input, room, STEP_SIZE);
    enum outcome outcome = classify(end, count, end->input, EPOLLIN);
    party->sent.size += (size_t)MAX(count, 0);
    party->has_ended = outcome == ENDED || outcome == FAILED;
    party->is_abrupt = outcome == FAILED;
    return outcome != BLOCKED;
}

/* What a party no longer takes is discarded, since a host may answer without reading all. */
static bool transmit(struct end *end)
{
    struct buffer *bytes = &end->party->to_receive;
    int count = (int)bytes->size;

    if (count == 0)
        return false;
    ERR_clear_error();
    if (!end->is_shut)
        count = end->session ? SSL_write(end->session, bytes->data, count)
                             : BIO_write(end->output, bytes->data, count);

    enum outcome outcome = classify(end, count, end->output, EPOLLOUT);
    end->is_shut |= outcome == ENDED || outcome == FAILED;
    buffer_drop(bytes, (size_t)MAX(count, 0));
    return outcome != BLOCKED;
}

/* Ends the stream to a party as the other has ended it. Returns false while that has to wait for
 * room. */
static bool shut(struct end *end, const struct party *other)
{
    ERR_clear_error();

    int result = end->is_shut || !end->session || other->is_abrupt ? 0 : SSL_shutdown(end->session);
    if (result < 0 && classify(end, result, NULL, 0) == BLOCKED)
        return false;
    shutdown(end->socket.fd, SHUT_WR);
    return end->is_shut = true;
}

/* The gateway passes a host's end on by shutting one direction. It closes both to cut a flow. */
static bool gateway_has_hung_up(const struct end *host)
{
    struct pollfd socket = {host->socket.fd};

    return poll(&socket, 1, 0) != 0;
}

static bool receive_from_host(struct connection *connection)
{
    struct conversation *conversation = &connection->conversation;
    SSL *session = connection->host.session;
    bool was_verified = conversation->host_is_verified;
    bool has_changed = receive(&connection->host);

    if (conversation->host.is_abrupt || (conversation->host.has_ended && !session))
        conversation->host.is_cut = gateway_has_hung_up(&connection->host);
    conversation->host_is_verified |= !session || SSL_is_init_finished(session);
    if (!conversation->host_is_verified && conversation->host.has_ended)
        tls_explain(session, conversation->host_failure, sizeof conversation->host_failure);
    return has_changed || conversation->host_is_verified != was_verified;
}

static bool take_round(struct connection *connection)
{
    struct conversation *conversation = &connection->conversation;
    bool has_changed = false;

    connection->guest.awaits = connection->host.awaits = 0;
    if (conversation->stage == CLOSING)
        conversation->guest.sent.size = 0;
    if (conversation_wants_hosts_bytes(conversation))
        has_changed |= receive_from_host(connection);
    if (conversation_wants_guests_bytes(conversation))
        has_changed |= receive(&connection->guest);
    conversation_advance(conversation, current);
    has_changed |= transmit(&connection->host);
    has_changed |= transmit(&connection->guest);
    if (conversation_guest_is_done(conversation))
        shut(&connection->host, &conversation->guest);
    return has_changed;
}

/* A socket that is closed with unread bytes is reset, which could destroy the last response. So
 * after an orderly end, the guest's bytes are discarded until it closes too. */
static bool is_over(struct connection *connection)
{
    const struct conversation *conversation = &connection->conversation;
    bool is_delivered = conversation->guest.to_receive.size == 0;

    if (conversation->stage == CLOSING && is_delivered) {
        shutdown(connection->host.socket.fd, SHUT_RDWR);
        return shut(&connection->guest, &conversation->host) && conversation->guest.has_ended;
    }
    return conversation->guest.is_abrupt || connection->guest.is_shut ||
           (conversation->stage == BREAKING && is_delivered);
}

/* OpenSSL may hold bytes that no event would announce. So a connection that has more to do waits
 * for either of its sockets to be readable or writable. */
static void serve(struct connection *connection)
{
    unsigned rounds = 0;

    while (rounds < ROUNDS_MAX && take_round(connection))
        rounds++;

    uint32_t more = rounds == ROUNDS_MAX ? EPOLLIN | EPOLLOUT : 0;
    if (is_over(connection))
        finish(connection, connection->conversation.stage != CLOSING);
    else if (loop_watch(events, &connection->guest.socket, connection->guest.awaits | more) < 0 ||
             loop_watch(events, &connection->host.socket, connection->host.awaits | more) < 0)
        finish(connection, true);
}

static void on_socket(struct watch *watch, uint32_t ready)
{
    (void)ready;
    serve(CONTAINER_OF(watch, struct end, socket)->connection);
}

/* The end reads `first` before anything from its socket. */
static bool end_open(struct end *end, SSL *(*make_session)(const char *name), const uint8_t *first,
                     size_t size)
{
    const struct bound_host *host = &end->connection->conversation.bound;
    BIO *socket = BIO_new_socket(end->socket.fd, BIO_NOCLOSE);

    end->input = BIO_push(BIO_new(BIO_f_buffer()), socket);
    end->output = BIO_new_socket(end->socket.fd, BIO_NOCLOSE);
    if (!socket || end->input == socket || !end->output ||
        (size > 0 && BIO_set_buffer_read_data(end->input, (void *)first, (long)size) <= 0))
        return false;
    if (!host->is_plain && (end->session = make_session(host->name)))
        SSL_set_bio(end->session, end->input, end->output);
    return host->is_plain || end->session;
}

static void refuse(struct connection *connection, const char *denial)
{
    const struct bound_host *host = &connection->conversation.bound;

    gateway_log(&(struct event){"close", denial, "tcp", host->name, .port = host->port});
    finish(connection, true);
}

static void on_handoff(struct watch *watch, uint32_t ready)
{
    static struct handoff message;
    AUTO(fd_list_close) struct fd_list sockets = {0};
    ssize_t size = socket_receive(watch->fd, &message, sizeof message, &sockets) -
                   (ssize_t)offsetof(struct handoff, hello);
    struct connection *made = size >= 0 && sockets.count == 2 ? calloc(1, sizeof *made) : NULL;

    (void)ready;
    if (!made)
        return;

    struct bound_host *host = &made->conversation.bound;
    *host = message.host;
    made->guest = (struct end){{sockets.fds[0], on_socket}, made, &made->conversation.guest};
    made->host = (struct end){{sockets.fds[1], on_socket}, made, &made->conversation.host};
    sockets.count = 0;
    LIST_INSERT_HEAD(&connections, made, link);
    if (++connection_count > INTERCEPTED_MAX)
        refuse(made, "too many connections to the hosts of secrets");
    else if (!host_name_clean(host->name, message.host.name,
                              strnlen(message.host.name, HOST_NAME_SIZE)) ||
             !end_open(&made->guest, tls_serve, message.hello, (size_t)size) ||
             !end_open(&made->host, tls_connect, NULL, 0))
        refuse(made, "TLS cannot be set up");
    else
        serve(made);
}

int connections_open(struct loop *loop, int handoffs, const struct secrets *secrets,
                     struct error *err)
{
    static struct watch watch = {.ready = on_handoff};

    events = loop;
    current = secrets;
    watch.fd = handoffs;
    return loop_watch(loop, &watch, EPOLLIN) < 0 ? error_errno(err, "cannot watch the gateway") : 0;
}

void connections_review(void)
{
    for (struct connection *next, *one = LIST_FIRST(&connections); one; one = next) {
        next = LIST_NEXT(one, link);
        if (conversation_has_lost_a_secret(&one->conversation, current))
            refuse(one, "its secret was removed");
    }
}

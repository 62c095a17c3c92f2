#include "service/nomad/sidecar/tls.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define IDENTITY "dayfly"
#define HANDSHAKE_TIMEOUT_MS 10000
/* How long to keep reading after the local side has gone. Closing a socket with unread input resets
 * the connection, and the peer could lose an answer. */
#define LINGER_MS 2000

static SSL_CTX *context;
static uint8_t shared_key[TLS_KEY_SIZE];

static unsigned give_key(SSL *tls, const char *identity, uint8_t *key, unsigned room)
{
    (void)tls;
    if (room < TLS_KEY_SIZE || strcmp(identity, IDENTITY) != 0)
        return 0;
    memcpy(key, shared_key, TLS_KEY_SIZE);
    return TLS_KEY_SIZE;
}

static unsigned offer_key(SSL *tls, const char *hint, char *identity, unsigned identity_room,
                          uint8_t *key, unsigned room)
{
    (void)hint;
    text_copy(identity, identity_room, IDENTITY);
    return give_key(tls, identity, key, room);
}

/* The sidecar has no certificate and trusts none, so only the pre-shared key can complete a
 * handshake. */
int tls_init(const uint8_t key[TLS_KEY_SIZE], struct error *err)
{
    memcpy(shared_key, key, TLS_KEY_SIZE);
    if (!context && !(context = SSL_CTX_new(TLS_method())))
        return error_set(err, EIO, "cannot start OpenSSL");
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_psk_server_callback(context, give_key);
    SSL_CTX_set_psk_client_callback(context, offer_key);
    return 0;
}

void tls_free(SSL **tls)
{
    SSL_free(*tls);
    *tls = NULL;
}

/* A node that has died sends nothing, so TCP keep-alives detect it, within a minute and a half. */
static void tune(int fd)
{
    static const int options[][3] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},          {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, 15},        {IPPROTO_TCP, TCP_KEEPINTVL, 15},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, 75000},
    };

    for (size_t i = 0; i < ARRAY_LEN(options); i++)
        setsockopt(fd, options[i][0], options[i][1], &options[i][2], sizeof(int));
}

/* Returns the poll event that an unfinished OpenSSL call waits for, or 0 if the call has failed. */
static short awaited(const SSL *tls, int result)
{
    int reason = SSL_get_error(tls, result);

    return (short)(reason == SSL_ERROR_WANT_READ    ? POLLIN
                   : reason == SSL_ERROR_WANT_WRITE ? POLLOUT
                                                    : 0);
}

SSL *tls_shake_hands(int fd, bool is_client, struct error *err)
{
    int64_t deadline = deadline_in_ms(HANDSHAKE_TIMEOUT_MS);
    SSL *tls = SSL_new(context);

    tune(fd);
    if (tls && is_client)
        SSL_set_verify(tls, SSL_VERIFY_PEER, NULL);
    for (bool going = tls && SSL_set_fd(tls, fd); going;) {
        int result = is_client ? SSL_connect(tls) : SSL_accept(tls);

        if (result == 1 && SSL_session_reused(tls))
            return tls;
        going =
            result != 1 && awaited(tls, result) && io_wait(fd, awaited(tls, result), deadline) > 0;
    }
    if (ERR_peek_error() && !ERR_SYSTEM_ERROR(ERR_peek_error()))
        error_record(err, EACCES, "it is no node of this cluster");
    else
        error_record(err, errno, "%s", strerror(errno));
    SSL_free(tls);
    return NULL;
}

/* The buffer for one direction of the connection. */
struct flow {
    size_t start, end;
    bool ended, ending_passed;
    char buffer[32 * KIB];
};

struct pump {
    SSL *tls;
    struct pollfd remote, local; /* the events that the latest steps wait for */
    struct flow out, in;
    int64_t deadline;
};

static void await(struct pollfd *wait, int events)
{
    wait->events = (short)(wait->events | events);
}

/* The next three functions return 1 if they have made progress, 0 if they must wait, and -1 if TLS
 * has failed. */

static int await_tls(struct pump *pump, int result)
{
    short events = awaited(pump->tls, result);

    await(&pump->remote, events);
    return events ? 0 : -1;
}

static int step_out(struct pump *pump)
{
    struct flow *flow = &pump->out;

    if (flow->start < flow->end) {
        int count =
            SSL_write(pump->tls, flow->buffer + flow->start, (int)(flow->end - flow->start));

        flow->start += (size_t)MAX(count, 0);
        return count > 0 ? 1 : await_tls(pump, count);
    }
    if (flow->ended) {
        int result = flow->ending_passed ? 0 : SSL_shutdown(pump->tls);

        flow->ending_passed = result >= 0;
        return result >= 0 ? 0 : await_tls(pump, result);
    }

    ssize_t count = recv(pump->local.fd, flow->buffer, sizeof flow->buffer, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) {
        await(&pump->local, POLLIN);
        return 0;
    }
    flow->start = 0;
    flow->end = (size_t)MAX(count, 0);
    flow->ended = count <= 0;
    return 1;
}

/* Moves bytes from TLS to the local socket, and drops them if that no longer accepts any. */
static int step_in(struct pump *pump)
{
    struct flow *flow = &pump->in;

    if (flow->start < flow->end) {
        ssize_t count = send(pump->local.fd, flow->buffer + flow->start, flow->end - flow->start,
                             MSG_DONTWAIT | MSG_NOSIGNAL);

        if (count < 0 && errno == EAGAIN) {
            await(&pump->local, POLLOUT);
            return 0;
        }
        flow->start = count < 0 ? flow->end : flow->start + (size_t)count;
        if (count < 0 && pump->out.ending_passed)
            pump->deadline = MIN(pump->deadline, deadline_in_ms(LINGER_MS));
        return 1;
    }
    if (flow->ended) {
        await(&pump->remote, POLLRDHUP);
        return 0;
    }

    int count = SSL_read(pump->tls, flow->buffer, sizeof flow->buffer);
    flow->start = 0;
    flow->end = (size_t)MAX(count, 0);
    flow->ended = count <= 0 && SSL_get_error(pump->tls, count) == SSL_ERROR_ZERO_RETURN;
    if (flow->ended)
        shutdown(pump->local.fd, SHUT_WR);
    return count > 0 || flow->ended ? 1 : await_tls(pump, count);
}

/* Waits for an event, and returns false once there is nothing more to wait for. poll() reports a
 * hang-up even if no event was requested, so a socket is left out unless it matters now. */
static bool rest(struct pump *pump)
{
    bool watches_hangup = pump->out.ending_passed && pump->deadline == NEVER;
    struct pollfd waits[] = {pump->remote, pump->local};

    waits[0].fd = waits[0].events ? waits[0].fd : -1;
    waits[1].fd = waits[1].events || watches_hangup ? waits[1].fd : -1;
    poll(waits, ARRAY_LEN(waits), deadline_to_timeout(pump->deadline));
    if (watches_hangup && waits[1].revents & POLLHUP)
        pump->deadline = deadline_in_ms(LINGER_MS);
    return !(pump->in.ended && waits[0].revents & (POLLRDHUP | POLLHUP | POLLERR));
}

void tls_pump(SSL *tls, int local)
{
    struct pump pump = {tls, {SSL_get_fd(tls)}, {local}, .deadline = NEVER};

    while (clock_now() < pump.deadline) {
        pump.remote.events = pump.local.events = 0;

        int out = step_out(&pump), in = step_in(&pump);
        if (out < 0) {
            /* Sending has failed, but still pass on what the peer sent before it went away. */
            ERR_clear_error();
            pump.out.start = pump.out.end;
            pump.out.ended = pump.out.ending_passed = true;
            shutdown(local, SHUT_RD);
        }
        if (in < 0 || (pump.in.ended && pump.out.ending_passed) ||
            (out == 0 && in == 0 && !rest(&pump)))
            return;
    }
}

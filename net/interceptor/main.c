/* dayfly-interceptor. A keeper starts it for a sandbox that has secrets. */
#include <errno.h>
#include <signal.h>

#include <openssl/pem.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/seccomp.h"
#include "base/socket.h"
#include "net/interceptor/connections.h"
#include "net/interceptor/filter.h"
#include "net/interceptor/interceptor.h"
#include "net/interceptor/tls.h"
#include "net/policy.h"

static struct loop loop;
static struct secrets secrets;
static struct authority authority;

static int start_tls(json_t *document, struct error *err)
{
    uint8_t seed[AUTHORITY_SEED_SIZE];
    size_t size;

    if (!OPENSSL_hexstr2buf_ex(seed, sizeof seed, &size, json_get_string(document, "seed") ?: "",
                               '\0') ||
        size != sizeof seed)
        return error_set(err, EINVAL, "the keeper sent no seed");
    TRY(authority_open(&authority, seed, json_get_string(document, "authority") ?: "", err));
    TRY(tls_open(&authority, INTERCEPTOR_FD_ROOTS, err));
    close(INTERCEPTOR_FD_ROOTS);
    return 0;
}

static int send_certificate(struct error *err)
{
    BIO *text = BIO_new(BIO_s_mem());
    char *start = NULL;
    long size = text && PEM_write_bio_X509(text, authority.certificate)
                    ? BIO_get_mem_data(text, &start)
                    : 0;
    bool is_sent = size > 0 && socket_send(INTERCEPTOR_FD_CONTROL, start, (size_t)size, NULL) > 0;

    BIO_free(text);
    return is_sent ? 0 : error_set(err, EPIPE, "cannot answer the keeper");
}

static int take_secrets(struct error *err)
{
    AUTO(fd_list_close) struct fd_list sent = {0};

    if (socket_receive(INTERCEPTOR_FD_CONTROL, &(char){0}, 1, &sent) != 1 || sent.count != 1)
        return error_set(err, EPIPE, "the keeper sent no secrets");

    AUTO_JSON *document = policy_unpack(sent.fds[0], err);
    TRY(document ? secrets_load(&secrets, json_object_get(document, "secrets"), err) : -1);
    TRY(authority.certificate ? 0 : start_tls(document, err));
    connections_review();
    return send_certificate(err);
}

static _Noreturn void die(const struct error *err)
{
    log_failure(err);
    _exit(EXIT_FAILURE);
}

static void on_control(struct watch *watch, uint32_t events)
{
    struct error err;

    (void)watch, (void)events;
    if (take_secrets(&err) < 0)
        die(&err);
}

static int start(struct error *err)
{
    static struct watch control = {INTERCEPTOR_FD_CONTROL, on_control};

    json_seed();
    signal(SIGPIPE, SIG_IGN);
    TRY(loop_open(&loop, err));
    if (loop_watch(&loop, &control, EPOLLIN) < 0)
        return error_errno(err, "the interceptor is started by a keeper, not by hand");
    if (!OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL))
        return error_set(err, EIO, "cannot start OpenSSL");
    TRY(take_secrets(err));
    TRY(connections_open(&loop, INTERCEPTOR_FD_HANDOFFS, &secrets, err));
    return seccomp_confine(&filter_interceptor, err);
}

int main(void)
{
    struct error err;

    log_init("dayfly-interceptor", LOG_INFO);
    if (start(&err) < 0)
        die(&err);
    for (;;)
        loop_turn(&loop, NEVER);
}

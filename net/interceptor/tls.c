#include "net/interceptor/tls.h"

#include <errno.h>

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "base/text.h"
#include "net/interceptor/roots.h"

static const uint8_t only_http_1[] = "\x08http/1.1";
static const struct authority *issuer;
static SSL_CTX *server, *client;

/* A client that prefers HTTP/2 falls back to HTTP/1.1. One that has nothing else is refused. */
static int choose_protocol(SSL *session, const uint8_t **chosen, uint8_t *length,
                           const uint8_t *offers, unsigned size, void *context)
{
    static const uint8_t known[] = "\x08http/1.1\x08http/1.0";

    (void)session, (void)context;
    return SSL_select_next_proto((uint8_t **)chosen, length, known, sizeof known - 1, offers,
                                 size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static SSL_CTX *make_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);

    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    return context;
}

int tls_open(const struct authority *authority, int roots, struct error *err)
{
    issuer = authority;
    if (!(server = make_context(TLS_server_method())) ||
        !(client = make_context(TLS_client_method())) ||
        SSL_CTX_set_alpn_protos(client, only_http_1, sizeof only_http_1 - 1) != 0)
        return error_set(err, EIO, "cannot set up TLS");
    SSL_CTX_set_alpn_select_cb(server, choose_protocol, NULL);
    SSL_CTX_set_verify(client, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_security_level(client, 2);
    return roots_load(SSL_CTX_get_cert_store(client), roots, err);
}

static SSL *keep_if(SSL *session, bool is_ready)
{
    if (!is_ready)
        SSL_free(session);
    return is_ready ? session : NULL;
}

SSL *tls_serve(const char *name)
{
    X509 *certificate = authority_issue(issuer, name);
    SSL *session = SSL_new(server);
    bool is_ready = certificate && session && SSL_use_certificate(session, certificate) &&
                    SSL_use_PrivateKey(session, issuer->hosts_key);

    X509_free(certificate);
    if (is_ready)
        SSL_set_accept_state(session);
    return keep_if(session, is_ready);
}

SSL *tls_connect(const char *name)
{
    SSL *session = SSL_new(client);

    if (!session)
        return NULL;
    SSL_set_connect_state(session);
    SSL_set_hostflags(session,
                      X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    return keep_if(session,
                   SSL_set_tlsext_host_name(session, name) && SSL_set1_host(session, name));
}

void tls_explain(const SSL *session, char *text, size_t size)
{
    long verdict = SSL_get_verify_result(session);

    if (verdict != X509_V_OK)
        text_format(text, size, "the host's certificate is refused: %s",
                    X509_verify_cert_error_string(verdict));
    else
        text_format(text, size, "TLS with the host has failed: %s",
                    ERR_reason_error_string(ERR_peek_error()) ?: "it closed the connection");
}

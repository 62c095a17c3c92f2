/* The operator's HTTP CONNECT or SOCKS5 proxy: its URL, and the handshake that opens a tunnel. */
#pragma once

#include "base/error.h"
#include "net/rule.h"

#define PROXY_MESSAGE_MAX KIB
#define PROXY_ANSWER_MAX (8 * KIB)

struct proxy {
    enum {
        PROXY_NONE,
        PROXY_HTTP,
        PROXY_SOCKS5
    } kind;
    char host[HOST_NAME_SIZE];
    uint16_t port;
    char user[256], password[256];
};

/* Parses a proxy's URL. Error messages never quote the URL, because it may contain a password. */
int proxy_parse(struct proxy *proxy, const char *url, struct error *err);

/* Formats the proxy's URL without its password. */
void proxy_describe(const struct proxy *proxy, char *text, size_t size);

bool proxy_is_same(const struct proxy *one, const struct proxy *other);

struct handshake {
    const struct proxy *proxy;
    uint32_t address;
    uint16_t port;
    unsigned step; /* starts at 0 */
    bool done;
};

/* Builds the next message to send to the proxy, and returns its size. */
size_t handshake_build_request(const struct handshake *handshake,
                               uint8_t message[PROXY_MESSAGE_MAX]);

/* Parses the proxy's reply at the start of `data`, advances the handshake, and returns the reply's
 * size. Returns 0 if the reply is incomplete. Any bytes after the last reply are tunnel data. */
ssize_t handshake_read_reply(struct handshake *handshake, const uint8_t *data, size_t size,
                             struct error *err);

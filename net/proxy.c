#include "net/proxy.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

/* These constants are from RFC 1928 and RFC 1929. */
#define SOCKS_VERSION 5
#define SOCKS_OPEN 0
#define SOCKS_PASSWORD 2
#define SOCKS_CONNECT 1
#define SOCKS_IPV4 1
#define SOCKS_NAME 3

enum {
    STEP_METHOD,
    STEP_PASSWORD,
    STEP_CONNECT
};

static const struct {
    const char *prefix;
    unsigned kind;
    uint16_t port;
} schemes[] = {
    {"http://", PROXY_HTTP, 80},
    {"socks5://", PROXY_SOCKS5, 1080},
    {"socks5h://", PROXY_SOCKS5, 1080},
};

static bool unescape(char *out, size_t size, const char *text, size_t length)
{
    size_t used = 0;

    for (size_t i = 0; i < length; i++) {
        char byte = text[i];

        if (byte == '%') {
            if (strspn(text + i + 1, "0123456789abcdefABCDEF") < 2)
                return false;
            byte = (char)strtol((char[]){text[i + 1], text[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        if (byte == '\0' || used + 1 == size)
            return false;
        out[used++] = byte;
    }
    out[used] = '\0';
    return true;
}

static bool read_credentials(struct proxy *proxy, const char *text, const char *end)
{
    const char *colon = memchr(text, ':', (size_t)(end - text));

    return unescape(proxy->user, sizeof proxy->user, text,
                    (size_t)((colon ? colon : end) - text)) &&
           (!colon || unescape(proxy->password, sizeof proxy->password, colon + 1,
                               (size_t)(end - colon - 1)));
}

int proxy_parse(struct proxy *proxy, const char *url, struct error *err)
{
    struct rule place;
    size_t i = 0;

    while (i < ARRAY_LEN(schemes) &&
           strncasecmp(url, schemes[i].prefix, strlen(schemes[i].prefix)) != 0)
        i++;
    if (i == ARRAY_LEN(schemes))
        return error_set(err, EINVAL, "a proxy's URL starts with http:// or socks5://");
    *proxy = (struct proxy){schemes[i].kind};
    url += strlen(schemes[i].prefix);

    const char *at = strrchr(url, '@');
    if (at && !read_credentials(proxy, url, at))
        return error_set(err, EINVAL, "the proxy's user or password is too long or badly escaped");
    if (rule_parse(&place, at ? at + 1 : url, err) < 0 || place.subdomains ||
        (!place.name[0] && place.range.prefix < 32))
        return error_set(err, EINVAL,
                         "a proxy's URL names a host or an IPv4 address, and perhaps a port");
    text_copy(proxy->host, sizeof proxy->host,
              place.name[0] ? place.name : address_format(place.range.address).text);
    proxy->port = place.port ? place.port : schemes[i].port;
    return 0;
}

void proxy_describe(const struct proxy *proxy, char *text, size_t size)
{
    text_format(text, size, "%s://%s%s%s:%u", proxy->kind == PROXY_HTTP ? "http" : "socks5",
                proxy->user, proxy->user[0] ? "@" : "", proxy->host, proxy->port);
    text_make_printable(text, strlen(text));
}

bool proxy_is_same(const struct proxy *one, const struct proxy *other)
{
    return one->kind == other->kind && one->port == other->port &&
           strcmp(one->host, other->host) == 0 && strcmp(one->user, other->user) == 0 &&
           strcmp(one->password, other->password) == 0;
}

static size_t build_http_request(const struct handshake *handshake, char *message)
{
    const struct proxy *proxy = handshake->proxy;
    char target[32], pair[sizeof proxy->user + sizeof proxy->password],
        encoded[BASE64_SIZE(sizeof pair)];

    text_format(target, sizeof target, "%s:%u", address_format(handshake->address).text,
                handshake->port);
    text_format(message, PROXY_MESSAGE_MAX, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", target, target);
    if (proxy->user[0]) {
        text_format(pair, sizeof pair, "%s:%s", proxy->user, proxy->password);
        text_base64(encoded, pair, strlen(pair));
        text_append(message, PROXY_MESSAGE_MAX, "Proxy-Authorization: Basic %s\r\n", encoded);
    }
    text_append(message, PROXY_MESSAGE_MAX, "\r\n");
    return strlen(message);
}

static uint8_t *put_counted(uint8_t *at, const char *text)
{
    *at = (uint8_t)strlen(text);
    return mempcpy(at + 1, text, *at);
}

size_t handshake_build_request(const struct handshake *handshake,
                               uint8_t message[PROXY_MESSAGE_MAX])
{
    const struct proxy *proxy = handshake->proxy;
    struct sockaddr_in target = address_socket(handshake->address, handshake->port);
    uint8_t *at = message;

    if (proxy->kind == PROXY_HTTP)
        return build_http_request(handshake, (char *)message);
    if (handshake->step == STEP_METHOD) {
        at = mempcpy(at, (uint8_t[]){SOCKS_VERSION, proxy->user[0] ? 2 : 1, SOCKS_OPEN}, 3);
        if (proxy->user[0])
            *at++ = SOCKS_PASSWORD;
    } else if (handshake->step == STEP_PASSWORD) {
        *at++ = 1; /* the version of the password subnegotiation */
        at = put_counted(put_counted(at, proxy->user), proxy->password);
    } else {
        at = mempcpy(at, (uint8_t[]){SOCKS_VERSION, SOCKS_CONNECT, 0, SOCKS_IPV4}, 4);
        at = mempcpy(mempcpy(at, &target.sin_addr, 4), &target.sin_port, 2);
    }
    return (size_t)(at - message);
}

static ssize_t read_http_reply(struct handshake *handshake, const uint8_t *data, size_t size,
                               struct error *err)
{
    const uint8_t *end = memmem(data, MIN(size, PROXY_ANSWER_MAX), "\r\n\r\n", 4);

    if (!end)
        return size < PROXY_ANSWER_MAX ? 0
                                       : error_set(err, EPROTO, "the proxy's answer is too long");
    if (end - data < (ssize_t)sizeof "HTTP/1.1 20" || memcmp(data, "HTTP/1.", 7) != 0 ||
        data[8] != ' ' || strspn((const char *)data + 9, "0123456789") != 3)
        return error_set(err, EPROTO, "the proxy does not speak HTTP");
    if (data[9] != '2')
        return error_set(err, ECONNREFUSED, "the proxy answered %.3s", data + 9);
    handshake->done = true;
    return end + 4 - data;
}

static ssize_t read_socks_reply(struct handshake *handshake, const uint8_t *data, size_t size,
                                struct error *err)
{
    if (size < 2)
        return 0;
    if (handshake->step == STEP_METHOD && data[1] == SOCKS_PASSWORD && handshake->proxy->user[0]) {
        handshake->step = STEP_PASSWORD;
        return 2;
    }
    if (data[1] != 0)
        return error_set(err, ECONNREFUSED, "the proxy refused the %s, with code %u",
                         handshake->step == STEP_CONNECT ? "connection" : "login", data[1]);
    if (handshake->step != STEP_CONNECT) {
        handshake->step = STEP_CONNECT;
        return 2;
    }
    if (size < 5)
        return 0;

    size_t whole = 4 +
                   (data[3] == SOCKS_IPV4   ? 4
                    : data[3] == SOCKS_NAME ? 1 + (size_t)data[4]
                                            : 16) +
                   2;
    handshake->done = size >= whole;
    return handshake->done ? (ssize_t)whole : 0;
}

ssize_t handshake_read_reply(struct handshake *handshake, const uint8_t *data, size_t size,
                             struct error *err)
{
    return (handshake->proxy->kind == PROXY_HTTP ? read_http_reply
                                                 : read_socks_reply)(handshake, data, size, err);
}

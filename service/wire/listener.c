#include "service/wire/listener.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define PORT_TIMEOUT_MS 5000
#define RETRY_US 20000

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Parses HOST:PORT. An IPv6 host is copied to `host` with its brackets. */
static bool parse(const char *text, char host[INET6_ADDRSTRLEN + 2], union address *address)
{
    const char *colon = strrchr(text, ':');
    char bare[INET6_ADDRSTRLEN];
    uint64_t port;

    if (!colon || !text_to_number(colon + 1, UINT16_MAX, &port))
        return false;
    text_format(host, INET6_ADDRSTRLEN + 2, "%.*s", (int)(colon - text), text);
    if (text[0] == '[' && colon[-1] == ']') {
        text_format(bare, sizeof bare, "%.*s", (int)(colon - text) - 2, text + 1);
        address->v6 = (struct sockaddr_in6){AF_INET6, htons((uint16_t)port)};
        return inet_pton(AF_INET6, bare, &address->v6.sin6_addr) == 1;
    }
    address->v4 = (struct sockaddr_in){AF_INET, htons((uint16_t)port)};
    return inet_pton(AF_INET, strcmp(host, "localhost") == 0 ? "127.0.0.1" : host,
                     &address->v4.sin_addr) == 1;
}

/* Retries for a while, because the children of a killed service hold its port until they exit. */
static int bind_with_retries(int fd, const union address *address)
{
    int64_t deadline = deadline_in_ms(PORT_TIMEOUT_MS);

    while (bind(fd, &address->any, sizeof *address) < 0) {
        if (errno != EADDRINUSE || clock_now() > deadline)
            return -1;
        usleep(RETRY_US);
    }
    return 0;
}

/* Accepted sockets inherit TCP_NODELAY and SO_KEEPALIVE. */
int listener_open(const char *text, char url[URL_SIZE], struct error *err)
{
    char host[INET6_ADDRSTRLEN + 2];
    union address address = {0};

    if (!parse(text, host, &address))
        return error_set(err, EINVAL, "\"%s\" is no address such as 127.0.0.1:7878 or [::1]:7878",
                         text);

    AUTO_CLOSE int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        bind_with_retries(fd, &address) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address.any, &(socklen_t){sizeof address}) < 0)
        return error_errno(err, "cannot listen on %s", text);

    bool everywhere = strcmp(host, "0.0.0.0") == 0 || strcmp(host, "[::]") == 0;
    text_format(url, URL_SIZE, "http://%s:%u", everywhere ? "127.0.0.1" : host,
                ntohs(address.v4.sin_port));
    return fd_take(&fd);
}

int listener_dial(const char *text, struct error *err)
{
    char host[INET6_ADDRSTRLEN + 2];
    union address address = {0};

    if (!parse(text, host, &address))
        return error_set(err, EINVAL, "\"%s\" is no address", text);

    AUTO_CLOSE int fd =
        socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, &address.any, sizeof address) < 0 && errno != EINPROGRESS))
        return error_errno(err, "%s", text);
    return fd_take(&fd);
}

int listener_clean_url(const char *given, char url[URL_SIZE], struct error *err)
{
    bool fits = text_copy(url, URL_SIZE, given);
    size_t length = strlen(url);

    for (size_t i = 0; i < length; i++)
        url[i] = (char)tolower((unsigned char)url[i]);
    if (length > 0 && url[length - 1] == '/')
        url[length - 1] = '\0';

    const char *authority = text_after(url, "https://") ?: text_after(url, "http://");
    if (!fits || !authority || !text_is_name(authority, URL_SIZE, ".-:[]"))
        return error_set(err, EINVAL, "\"%s\" is no URL such as https://example.com, with no path",
                         given);
    return 0;
}

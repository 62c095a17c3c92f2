#include "service/front/proxy.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"

#define ID_FORM "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
#define PUMP_STACK_SIZE (128 * KIB)

struct proxy {
    struct exchange *exchange;
    const struct proxying *how;
    bool upgrade; /* first: the client asks for an upgrade; later: the guest has granted it */
    struct message response;
};

static bool starts_with_id(const char *text)
{
    size_t i = 0;

    while (ID_FORM[i] && (ID_FORM[i] == '-' ? text[i] == '-' : isxdigit((unsigned char)text[i])))
        i++;
    return !ID_FORM[i];
}

const char *proxy_find_id(const char *text)
{
    for (; *text; text++) {
        if (starts_with_id(text))
            return text;
    }
    return NULL;
}

size_t proxy_measure_secret(const char *text)
{
    if (starts_with_id(text))
        return strlen(ID_FORM);
    return strspn(text, "0123456789abcdefABCDEF") == PREVIEW_TOKEN_LENGTH ? PREVIEW_TOKEN_LENGTH
                                                                          : 0;
}

static bool is_named(const struct header *header, const char *name)
{
    return strcasecmp(header->name, name) == 0;
}

static bool is_about_connection(const struct header *header)
{
    return is_named(header, "Connection") || is_named(header, "Keep-Alive") ||
           is_named(header, "Proxy-Connection");
}

/* Returns true if `text` contains a preview's host, which would give the guest access to that
 * sandbox. */
static bool names_a_preview(const char *text)
{
    for (const char *dash = text; (dash = strchr(dash, '-')); dash++) {
        size_t length = proxy_measure_secret(dash + 1);

        if (dash > text && isdigit((unsigned char)dash[-1]) && length > 0 &&
            dash[1 + length] == '.')
            return true;
    }
    return false;
}

/* A secret Origin becomes "null" and is not dropped, or a foreign origin would look like a request
 * without one. */
bool proxy_scrub(const struct proxying *proxying, const struct header *header, char *out,
                 size_t size)
{
    const char *rest =
        text_after(header->value, "https://") ?: text_after(header->value, "http://");
    size_t length = strlen(proxying->outer);
    bool is_own =
        rest && strncasecmp(rest, proxying->outer, length) == 0 && strchr("/?", rest[length]);

    if (is_about_connection(header) || is_named(header, "Host") || is_named(header, "Expect") ||
        is_named(header, TRAFFIC_TOKEN_HEADER) ||
        (is_named(header, "Origin") && proxying->is_websocket) ||
        (proxying->id[0] && strcasestr(header->name, proxying->id)))
        return false;
    if (is_own)
        text_format(out, size, "http://%s%s", proxying->inner, rest + length);
    else
        text_copy(out, size, header->value);
    if (!names_a_preview(out) && !(proxying->id[0] && strcasestr(out, proxying->id)))
        return true;
    text_copy(out, size, "null");
    return is_named(header, "Origin");
}

/* Sends the head that `print` writes, and the blank line that ends it. */
static int send_head(const struct proxy *proxy, int fd,
                     void (*print)(FILE *text, const struct proxy *proxy), struct error *err)
{
    AUTO_FREE char *head = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&head, &size);

    if (!text)
        return fault_no_memory(err);
    print(text, proxy);
    fputs("\r\n", text);
    return fclose(text) != 0 ? fault_no_memory(err) : message_write(fd, head, size, err);
}

static void print_request_head(FILE *text, const struct proxy *proxy)
{
    const struct message *request = &proxy->exchange->request;
    char value[HEAD_SIZE_MAX + INNER_HOST_SIZE];

    fprintf(text, "%s %s HTTP/1.%d\r\nHost: %s\r\nConnection: %s\r\n", proxy->exchange->method,
            proxy->how->target, request->parser.http_minor > 0, proxy->how->inner,
            proxy->upgrade ? "Upgrade" : "close");
    for (size_t i = 0; i < request->header_count; i++) {
        if (proxy_scrub(proxy->how, &request->headers[i], value, sizeof value))
            fprintf(text, "%s: %s\r\n", request->headers[i].name, value);
    }
}

/* Rewrites a redirect to the guest server's own name, so that the client stays on the preview's
 * host. */
static void print_response_header(FILE *text, const struct proxying *how,
                                  const struct header *header)
{
    const char *rest = is_named(header, "Location") ? text_after(header->value, "http://") : NULL;

    rest = rest ? text_after(rest, how->inner) : NULL;
    if (rest && strchr("/?", rest[0]))
        fprintf(text, "Location: //%s%s\r\n", how->outer, rest);
    else if (!is_about_connection(header))
        fprintf(text, "%s: %s\r\n", header->name, header->value);
}

/* The preview's host is a credential, so the default Referrer-Policy keeps it from other sites. */
static void print_response_head(FILE *text, const struct proxy *proxy)
{
    const struct message *response = &proxy->response;
    unsigned status = response->parser.status_code;

    fprintf(text, "HTTP/1.1 %03u %s\r\nConnection: %s\r\nReferrer-Policy: same-origin\r\n", status,
            http_status_str((enum http_status)status), proxy->upgrade ? "Upgrade" : "close");
    for (size_t i = 0; i < response->header_count; i++)
        print_response_header(text, proxy->how, &response->headers[i]);
}

static int send_response_head(const struct proxy *proxy, struct error *err)
{
    proxy->exchange->answered = true;
    return send_head(proxy, proxy->exchange->request.fd, print_response_head, err);
}

static int copy_raw(struct message *from, int to, struct error *err)
{
    const char *data;
    ssize_t size;

    while ((size = message_read_raw(from, &data, NEVER, err)) > 0)
        TRY(message_write(to, data, (size_t)size, err));
    return (int)size;
}

/* Copies only this request's body. A further request on the connection would reach the guest
 * without being scrubbed. */
static int copy_body(struct message *request, int guest, struct error *err)
{
    bool chunked = request->parser.flags & F_CHUNKED;
    const char *data;
    ssize_t size;

    while ((size = message_read_body(request, &data, err)) > 0) {
        if ((chunked ? message_write_chunk : message_write_with)(guest, data, (size_t)size, 0,
                                                                 err) < 0)
            return 0; /* its response may still be worth reading */
    }
    return size == 0 && chunked ? message_write_chunk(guest, "", 0, 0, err) : (int)size;
}

/* A server may answer while it reads, so the client's direction has a thread of its own. */
static void *pump(void *context)
{
    struct proxy *proxy = context;
    struct message *request = &proxy->exchange->request;
    struct error err;

    if ((proxy->upgrade ? copy_raw : copy_body)(request, proxy->how->guest, &err) < 0)
        shutdown(proxy->how->guest, SHUT_RDWR);
    else if (proxy->upgrade)
        shutdown(proxy->how->guest, SHUT_WR);
    return NULL;
}

static int read_response_head(struct proxy *proxy, struct error *err)
{
    const http_parser *parser = &proxy->response.parser;

    do {
        if (message_read_head(&proxy->response, NEVER, err) < 0)
            return error_set(err, FAULT_GUEST, "the guest's server gave no sound response");
    } while (parser->status_code / 100 == 1 &&
             parser->status_code != HTTP_STATUS_SWITCHING_PROTOCOLS);
    return 0;
}

static int answer(struct proxy *proxy, struct error *err)
{
    if (!proxy->exchange->answered) {
        TRY(read_response_head(proxy, err));
        TRY(send_response_head(proxy, err));
    }
    return copy_raw(&proxy->response, proxy->exchange->request.fd, err);
}

static int answer_beside_pump(struct proxy *proxy, struct error *err)
{
    pthread_attr_t attributes;
    pthread_t thread;

    /* The guest's socket is shut down once the response is over. The pump watches it, so that ends
     * the pump's waits too. */
    proxy->exchange->request.watched = proxy->how->guest;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PUMP_STACK_SIZE);

    int failed = pthread_create(&thread, &attributes, pump, proxy);
    pthread_attr_destroy(&attributes);
    if (failed)
        return error_set(err, FAULT_HOST_FULL, "the service has too many connections");

    int result = answer(proxy, err);
    shutdown(proxy->how->guest, SHUT_RDWR);
    pthread_join(thread, NULL);
    return result;
}

static int run(struct proxy *proxy, struct error *err)
{
    struct message *request = &proxy->exchange->request;

    message_init(&proxy->response, proxy->how->guest, HTTP_RESPONSE);
    proxy->response.watched = request->fd;
    proxy->upgrade = request->parser.upgrade && request->complete;
    if (send_head(proxy, proxy->how->guest, print_request_head, err) < 0)
        return error_set(err, FAULT_GUEST, "the guest's server takes no request");
    TRY(exchange_invite_body(proxy->exchange, err));
    if (!request->complete)
        return answer_beside_pump(proxy, err);

    TRY(read_response_head(proxy, err));
    proxy->upgrade &= proxy->response.parser.status_code == HTTP_STATUS_SWITCHING_PROTOCOLS;
    if (proxy->how->is_websocket && !proxy->upgrade)
        return error_set(err, FAULT_GUEST, "the guest's server refused the WebSocket");
    TRY(send_response_head(proxy, err));
    return proxy->upgrade ? answer_beside_pump(proxy, err) : answer(proxy, err);
}

int proxy_run(struct exchange *exchange, const struct proxying *proxying, struct error *err)
{
    AUTO_FREE struct proxy *proxy = malloc(sizeof *proxy);
    AUTO_CLOSE int guest = proxying->guest;

    exchange->is_last = true;
    if (!proxy)
        return fault_no_memory(err);
    proxy->exchange = exchange;
    proxy->how = proxying;
    return run(proxy, err);
}

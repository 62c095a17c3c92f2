#include "vmm/api/http.h"

#include <errno.h>
#include <fcntl.h>
#include <http_parser.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"

struct http_client {
    struct http_server *server;
    size_t slot;
    struct watch socket;
    int64_t last_heard;
    http_parser parser;
    char fault[64]; /* why the request was rejected before it was fully read */

    char header[32]; /* the start of the header being read, as "name:value" */
    bool in_value, expects_continue;

    char *output; /* while this waits to be sent, no further request is parsed */
    size_t output_size, output_sent;
    bool closing;
    /* Read and discard the rest of a rejected request. A client that is cut off while it is sending
     * may never read the error. */
    bool draining;

    size_t input_size, input_parsed;
    char input[4 * KIB];
    struct http_request request;
    char body[];
};

static void client_close(struct http_client *client)
{
    client->server->clients[client->slot] = NULL;
    loop_drop(client->server->loop, &client->socket);
    fd_list_close(&client->request.fds);
    free(client->output);
    free(client);
}

static void respond(struct http_client *client, struct http_response response)
{
    const char *body = response.body;
    char entity[80] = "";

    if (body)
        text_format(entity, sizeof entity,
                    "Content-Type: application/json\r\nContent-Length: %zu\r\n", strlen(body));

    int size = asprintf(&client->output, "HTTP/1.1 %d %s\r\n%s%s%s\r\n%s", response.status,
                        http_status_str((enum http_status)response.status),
                        response.deprecated ? "Deprecation: true\r\n" : "",
                        client->closing ? "Connection: close\r\n" : "", entity, body ? body : "");
    if (size < 0) {
        client->output = NULL;
        client->closing = true;
    }
    client->output_size = (size_t)MAX(size, 0);
    client->output_sent = 0;
}

static int refuse(http_parser *parser, const char *fault)
{
    struct http_client *client = parser->data;

    text_copy(client->fault, sizeof client->fault, fault);
    return -1;
}

static int refuse_size(struct http_client *client, const char *fault, size_t limit)
{
    text_format(client->fault, sizeof client->fault, "%s %zu bytes", fault, limit);
    return -1;
}

static int on_begin(http_parser *parser)
{
    struct http_client *client = parser->data;

    client->request.path[0] = client->header[0] = '\0';
    client->request.body_size = 0;
    client->in_value = client->expects_continue = false;
    return 0;
}

static int on_url(http_parser *parser, const char *text, size_t size)
{
    struct http_request *request = &((struct http_client *)parser->data)->request;

    if (!text_append(request->path, sizeof request->path, "%.*s", (int)size, text))
        return refuse_size(parser->data, "the path is too long: the limit is", HTTP_PATH_MAX - 1);
    return 0;
}

static void end_header(struct http_client *client)
{
    client->expects_continue |= strcasecmp(client->header, "expect:100-continue") == 0;
    client->header[0] = '\0';
    client->in_value = false;
}

static int on_header_name(http_parser *parser, const char *text, size_t size)
{
    struct http_client *client = parser->data;

    if (client->in_value)
        end_header(client);
    text_append(client->header, sizeof client->header, "%.*s", (int)size, text);
    return 0;
}

static int on_header_value(http_parser *parser, const char *text, size_t size)
{
    struct http_client *client = parser->data;

    text_append(client->header, sizeof client->header, "%s%.*s", client->in_value ? "" : ":",
                (int)size, text);
    client->in_value = true;
    return 0;
}

static int refuse_body(struct http_client *client)
{
    return refuse_size(client, "the body is larger than", client->server->body_max);
}

static int on_head_end(http_parser *parser)
{
    struct http_client *client = parser->data;

    end_header(client);
    if (parser->flags & F_CONTENTLENGTH && parser->content_length > client->server->body_max)
        return refuse_body(client);
    if (parser->http_major != 1)
        return refuse(parser, "only HTTP/1.0 and 1.1 are spoken here");
    if (parser->upgrade)
        return refuse(parser, "the connection cannot be upgraded");
    if (client->expects_continue) {
        respond(client, (struct http_response){HTTP_STATUS_CONTINUE});
        http_parser_pause(parser, true);
    }
    return 0;
}

static int on_body(http_parser *parser, const char *data, size_t size)
{
    struct http_client *client = parser->data;
    struct http_request *request = &client->request;

    if (size > client->server->body_max - request->body_size)
        return refuse_body(client);
    memcpy(request->body + request->body_size, data, size);
    request->body_size += size;
    return 0;
}

static int on_end(http_parser *parser)
{
    struct http_client *client = parser->data;

    client->request.method = http_method_str(parser->method);

    struct http_response response =
        client->server->handle(client->server->context, &client->request);
    client->closing = !http_should_keep_alive(parser);
    respond(client, response);
    free(response.body);
    http_parser_pause(parser, true);
    return 0;
}

/* Parses until there is something to send. */
static void parse_input(struct http_client *client)
{
    static const http_parser_settings callbacks = {
        .on_message_begin = on_begin,
        .on_url = on_url,
        .on_header_field = on_header_name,
        .on_header_value = on_header_value,
        .on_headers_complete = on_head_end,
        .on_body = on_body,
        .on_message_complete = on_end,
    };
    http_parser *parser = &client->parser;
    char body[160];

    http_parser_pause(parser, false);
    client->input_parsed +=
        http_parser_execute(parser, &callbacks, client->input + client->input_parsed,
                            client->input_size - client->input_parsed);
    /* Keep the descriptors until all input is parsed. One read can bring several requests, and the
     * descriptors may be meant for the last. */
    if (parser->http_errno == HPE_PAUSED && client->input_parsed == client->input_size)
        fd_list_close(&client->request.fds);
    if (parser->http_errno == HPE_OK || parser->http_errno == HPE_PAUSED)
        return;
    if (parser->http_errno == HPE_HEADER_OVERFLOW)
        refuse_size(client, "too many header bytes: the limit is", HTTP_HEAD_MAX);

    /* Neither the server's messages nor the parser's need JSON escaping. */
    text_format(body, sizeof body, "{\"fault_message\":\"bad HTTP request: %s\"}",
                client->fault[0] ? client->fault : http_errno_description(parser->http_errno));
    client->closing = client->draining = true;
    respond(client, (struct http_response){HTTP_STATUS_BAD_REQUEST, body});
}

/* Discards input. Returns the events to wait for next, or 0 once the client has stopped sending. */
static uint32_t drain(struct http_client *client)
{
    ssize_t count = recv(client->socket.fd, client->input, sizeof client->input, 0);

    shutdown(client->socket.fd, SHUT_WR);
    return count > 0 || (count < 0 && errno == EAGAIN) ? EPOLLIN : 0;
}

/* Sends, parses and reads. Returns the events to wait for next, or 0 to close the client. */
static uint32_t advance(struct http_client *client)
{
    for (bool has_read = false;;) {
        ssize_t count;

        if (client->output) {
            count = socket_send(client->socket.fd, client->output + client->output_sent,
                                client->output_size - client->output_sent, NULL);
            if (count < 0)
                return errno == EAGAIN ? EPOLLOUT : 0;
            client->output_sent += (size_t)count;
            if (client->output_sent == client->output_size) {
                free(client->output);
                client->output = NULL;
            }
        } else if (client->closing) {
            return client->draining ? drain(client) : 0;
        } else if (client->input_parsed < client->input_size) {
            parse_input(client);
        } else if (has_read) {
            return EPOLLIN; /* read once per turn, so as not to starve the guest's devices */
        } else {
            count = socket_receive(client->socket.fd, client->input, sizeof client->input,
                                   &client->request.fds);
            if (count <= 0)
                return count < 0 && errno == EAGAIN ? EPOLLIN : 0;
            client->input_size = (size_t)count;
            client->input_parsed = 0;
            has_read = true;
        }
    }
}

static void on_client(struct watch *watch, uint32_t events)
{
    struct http_client *client = CONTAINER_OF(watch, struct http_client, socket);

    client->last_heard = clock_now();
    events = advance(client);
    if (!events || loop_watch(client->server->loop, watch, events) < 0)
        client_close(client);
}

static void close_quietest(struct http_server *server)
{
    struct http_client *quietest = NULL;

    for (size_t i = 0; i < HTTP_CLIENTS_MAX; i++) {
        struct http_client *client = server->clients[i];

        if (client && (!quietest || client->last_heard < quietest->last_heard))
            quietest = client;
    }
    if (quietest)
        client_close(quietest);
}

static size_t make_room(struct http_server *server)
{
    for (;; close_quietest(server)) {
        for (size_t i = 0; i < HTTP_CLIENTS_MAX; i++) {
            if (!server->clients[i])
                return i;
        }
    }
}

static int add_client(struct http_server *server, int fd)
{
    /* The buffers are not zeroed, so that only the pages in use are ever touched. */
    struct http_client *client = malloc(sizeof *client + server->body_max);

    if (!client) {
        close(fd);
        return -1;
    }
    memset(client, 0, offsetof(struct http_client, input));
    client->request.fds.count = 0;
    client->request.body = client->body;
    client->server = server;
    client->slot = make_room(server);
    client->socket = (struct watch){fd, on_client};
    client->last_heard = clock_now();
    http_parser_init(&client->parser, HTTP_REQUEST);
    client->parser.data = client;
    server->clients[client->slot] = client;

    if (loop_watch(server->loop, &client->socket, EPOLLIN) < 0) {
        client_close(client);
        return -1;
    }
    return 0;
}

static void on_listener(struct watch *watch, uint32_t events)
{
    struct http_server *server = CONTAINER_OF(watch, struct http_server, listener);
    int fd = loop_accept(server->loop, watch);

    (void)events;
    if (fd >= 0)
        add_client(server, fd);
    else if (errno == EMFILE)
        close_quietest(server);
}

int http_open(struct http_server *server, int fd, struct loop *loop, http_handler *handle,
              void *context, size_t body_max, struct error *err)
{
    int listening;

    *server = (struct http_server){loop, handle, context, body_max, .listener = {fd, on_listener}};
    http_parser_set_max_header_size(HTTP_HEAD_MAX);
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening}) < 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) < 0 ||
        (listening ? loop_watch(loop, &server->listener, EPOLLIN)
                   : add_client(server, fd_take(&server->listener.fd))) < 0)
        return error_errno(err, "cannot serve the API");
    return 0;
}

void http_close(struct http_server *server)
{
    for (size_t i = 0; i < HTTP_CLIENTS_MAX; i++) {
        if (server->clients[i])
            client_close(server->clients[i]);
    }
    loop_drop(server->loop, &server->listener);
}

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
    const char *fault; /* why the request was refused before its end */

    char header[32]; /* the start of the header being read, as "name:value" */
    bool in_value, expects_continue;

    char *output; /* while this waits to be sent, no further request is parsed */
    size_t output_size, output_sent;
    bool closing;

    size_t input_size, input_parsed;
    char input[4 * KIB];
    struct http_request request;
};

static void client_close(struct http_client *client)
{
    client->server->clients[client->slot] = NULL;
    loop_drop(client->server->loop, &client->socket);
    fd_list_close(&client->request.fds);
    free(client->output);
    free(client);
}

static void respond(struct http_client *client, int status, const char *body)
{
    char entity[80] = "";

    if (body)
        text_format(entity, sizeof entity,
                    "Content-Type: application/json\r\nContent-Length: %zu\r\n", strlen(body));

    int size = asprintf(&client->output, "HTTP/1.1 %d %s\r\n%s%s\r\n%s", status,
                        http_status_str((enum http_status)status),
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
    ((struct http_client *)parser->data)->fault = fault;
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
        return refuse(parser, "the path is too long");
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

static const char body_too_large[] = "the body is larger than 51200 bytes";
_Static_assert(HTTP_BODY_MAX == 51200, "the message gives the limit");

static int on_head_end(http_parser *parser)
{
    struct http_client *client = parser->data;

    end_header(client);
    if (parser->flags & F_CONTENTLENGTH && parser->content_length > HTTP_BODY_MAX)
        return refuse(parser, body_too_large);
    if (parser->upgrade)
        return refuse(parser, "the connection cannot be upgraded");
    if (client->expects_continue) {
        respond(client, HTTP_STATUS_CONTINUE, NULL);
        http_parser_pause(parser, true);
    }
    return 0;
}

static int on_body(http_parser *parser, const char *data, size_t size)
{
    struct http_request *request = &((struct http_client *)parser->data)->request;

    if (size > HTTP_BODY_MAX - request->body_size)
        return refuse(parser, body_too_large);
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
    respond(client, response.status, response.body);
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
    /* One read can bring several requests, and the descriptors may be meant for the last. */
    if (parser->http_errno == HPE_PAUSED && client->input_parsed == client->input_size)
        fd_list_close(&client->request.fds);
    if (parser->http_errno == HPE_OK || parser->http_errno == HPE_PAUSED)
        return;

    /* Both kinds of text are constants that need no escaping. */
    text_format(body, sizeof body, "{\"fault_message\":\"bad HTTP request: %s\"}",
                client->fault ? client->fault : http_errno_description(parser->http_errno));
    client->closing = true;
    respond(client, HTTP_STATUS_BAD_REQUEST, body);
}

/* Returns the events to wait for next, or 0 when the client is done with. */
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
            return 0;
        } else if (client->input_parsed < client->input_size) {
            parse_input(client);
        } else if (has_read) {
            return EPOLLIN; /* one read a turn, so that the guest's devices get theirs */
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

static size_t make_room(struct http_server *server)
{
    size_t quietest = 0;

    for (size_t i = 0; i < HTTP_CLIENTS_MAX; i++) {
        if (!server->clients[i])
            return i;
        if (server->clients[i]->last_heard < server->clients[quietest]->last_heard)
            quietest = i;
    }
    client_close(server->clients[quietest]);
    return quietest;
}

static int add_client(struct http_server *server, int fd)
{
    /* The buffers are left as they come, so that only the pages in use are ever touched. */
    struct http_client *client = malloc(sizeof *client);

    if (!client) {
        close(fd);
        return -1;
    }
    memset(client, 0, offsetof(struct http_client, input));
    client->request.fds.count = 0;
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
    int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    (void)events;
    if (fd >= 0)
        add_client(CONTAINER_OF(watch, struct http_server, listener), fd);
}

int http_open(struct http_server *server, int fd, struct loop *loop, http_handler *handle,
              void *context, struct error *err)
{
    int listening;

    *server = (struct http_server){loop, handle, context, .listener = {fd, on_listener}};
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

/* A small HTTP/1.1 server on Unix sockets. It never blocks on a client. */
#pragma once

#include <stdbool.h>

#include "base/loop.h"
#include "base/socket.h"

#define HTTP_HEAD_MAX (8 * KIB)
#define HTTP_PATH_MAX 256
#define HTTP_BODY_MAX (50 * KIB) /* the default limit */
/* At this limit, a new client replaces the one that has been idle longest. */
#define HTTP_CLIENTS_MAX 16

struct http_request {
    const char *method;
    char path[HTTP_PATH_MAX];
    size_t body_size;
    struct fd_list fds; /* descriptors sent with it; any that the handler leaves are closed */
    char *body;
};

struct http_response {
    int status;
    char *body; /* JSON from malloc, or NULL */
    bool deprecated;
};

typedef struct http_response http_handler(void *context, struct http_request *request);

struct http_server {
    struct loop *loop;
    http_handler *handle;
    void *context;
    size_t body_max;
    struct watch listener;
    struct http_client *clients[HTTP_CLIENTS_MAX];
};

/* Starts serving on `fd`, and takes ownership of it. It is either a listening socket, or a
 * connected socket that is then the only client. */
int http_open(struct http_server *server, int fd, struct loop *loop, http_handler *handle,
              void *context, size_t body_max, struct error *err);
void http_close(struct http_server *server);

/* Reads HTTP/1 messages from a socket, one after another: a client's requests or a guest's
 * response. */
#pragma once

#include <http_parser.h>
#include <stdbool.h>

#include "base/file.h"
#include "service/front/limits.h"
#include "service/wire/link.h"

struct header {
    const char *name, *value;
};

struct message {
    int fd;      /* borrowed */
    int watched; /* a socket whose hang-up ends any wait, or -1 */
    http_parser parser;
    bool complete;
    uint64_t silence_ms; /* the longest wait for more of this message's body */

    /* These members come from the message's head. Their strings are stored in `head`. */
    char *target;
    struct header headers[HEADERS_MAX];
    size_t header_count, head_used;
    char head[HEAD_SIZE_MAX];

    const char *piece; /* the piece of the body that was read last */
    size_t piece_size;
    size_t start, end; /* the unread part of `input` */
    char input[LINK_DATA_MAX];
};

void message_init(struct message *message, int fd, enum http_parser_type type);

/* Reads the next message's head. Fails with ECANCELED if the peer has gone, whether or not it had
 * started a message. Any other error code is a fault. */
int message_read_head(struct message *message, int64_t deadline, struct error *err);

/* Returns the size of the next piece of the body, or 0 at its end. */
ssize_t message_read_body(struct message *message, const char **data, struct error *err);

/* Reads the whole body. `body` starts zeroed, and the caller frees it even after a failure. */
int message_read_all(struct message *message, size_t size_max, struct blob *body,
                     struct error *err);

/* Reads the next bytes without parsing them. Returns their number, or 0 once the peer has
 * closed. */
ssize_t message_read_raw(struct message *message, const char **data, int64_t deadline,
                         struct error *err);

/* Returns the value of the first header with that name, or NULL. */
const char *message_header(const struct message *message, const char *name);

/* Writes all the data. Fails if the peer accepts nothing for SILENCE_MS. */
int message_write(int fd, const void *data, size_t size, struct error *err);
/* Writes all the data with send()'s flags. MSG_MORE lets it share a packet with what follows. */
int message_write_with(int fd, const void *data, size_t size, int flags, struct error *err);
/* Writes one chunk of a chunked body. An empty chunk ends the body. */
int message_write_chunk(int fd, const void *data, size_t size, int flags, struct error *err);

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

    /* From the head. The text lies in `head`. */
    char *target;
    struct header headers[HEADERS_MAX];
    size_t header_count, head_used;
    char head[HEAD_SIZE_MAX];

    const char *piece; /* of the body */
    size_t piece_size;
    size_t start, end; /* what is unread of `input` */
    char input[LINK_DATA_MAX];
};

void message_init(struct message *message, int fd, enum http_parser_type type);

/* A peer that is gone, before or after it began, is ECANCELED. Other codes are faults. */
int message_read_head(struct message *message, int64_t deadline, struct error *err);

/* Returns the size of the next piece of the body, or 0 at its end. */
ssize_t message_read_body(struct message *message, const char **data, struct error *err);

/* All of the body. `body` starts zeroed, and the caller frees it even after a failure. */
int message_read_all(struct message *message, size_t size_max, struct blob *body,
                     struct error *err);

/* Whatever comes next, unparsed. 0 once the peer has closed. */
ssize_t message_read_raw(struct message *message, const char **data, int64_t deadline,
                         struct error *err);

/* The first of that name, or NULL. */
const char *message_header(const struct message *message, const char *name);

/* Writes everything, unless the peer takes nothing for SILENCE_MS. */
int message_write(int fd, const void *data, size_t size, struct error *err);
/* One chunk of a chunked body. With no bytes, the last. */
int message_write_chunk(int fd, const void *data, size_t size, struct error *err);

/* One call between dayflyd's two halves: the front, which parses HTTP without privilege, and a
 * worker of the root broker. The front sends the broker a new socket for each.
 *
 *     front:  CALL             BODY  [DATA... END]
 *     worker:       ACCEPT           [ITEM, DATA, STDERR or SOCKET...]  END
 *
 * A FAULT can take the place of anything from the worker. So a body is read only for a caller who
 * has the right to send it. */
#pragma once

#include "base/json.h"
#include "base/socket.h"
#include "service/wire/fault.h"

#define LINK_CALL_MAX (4 * KIB)
#define LINK_JSON_MAX (4 * MIB)
#define LINK_DATA_MAX (64 * KIB)

/* The ports on which a guest of the browser template listens. */
#define BROWSER_CDP_PORT 9222
#define BROWSER_VIEW_PORT 9223

/* The size of the token in a browser's URLs, which show it in hexadecimal. */
#define BROWSER_TOKEN_BYTES 16

/* The number of hexadecimal digits in a signed preview's token. The token and the port together fit
 * in one DNS label. */
#define PREVIEW_TOKEN_LENGTH 56
/* A call for a signed preview carries a ticket in place of a sandbox id. The ticket is the token,
 * followed by the port as four hexadecimal digits. */
#define PREVIEW_TICKET_LENGTH (PREVIEW_TOKEN_LENGTH + 4)

enum link_kind {
    LINK_CALL = 1, /* op, key or token, id, peer */
    LINK_ACCEPT,
    LINK_BODY, /* the request's JSON, with its query's parameters as strings */
    LINK_DATA, /* bytes of a file, a log or stdout */
    LINK_STDERR,
    LINK_ITEM,   /* one item of a list, as JSON */
    LINK_SOCKET, /* carries a descriptor */
    LINK_END,    /* the result as JSON, or nothing */
    LINK_FAULT,  /* the API's Error object */
};

struct link {
    int fd;
    /* These members describe the frame that was received last. The next frame overwrites them. */
    enum link_kind kind;
    char *data;
    size_t size;
    int socket; /* the descriptor that came with the frame, or -1 */
};

#define LINK_INIT              \
    {                          \
        .fd = -1, .socket = -1 \
    }

void link_close(struct link *link);
/* Makes each later wait for a frame fail after that long. A timeout of 0 means no limit. */
void link_set_timeout(const struct link *link, uint64_t timeout_ms);

/* The functions that send and receive block. They fail with ECANCELED if the peer has gone. */
int link_send(struct link *link, enum link_kind kind, const void *data, size_t size,
              struct error *err);
/* Sends `value` and releases it. If it is NULL, the frame is empty. */
int link_send_json(struct link *link, enum link_kind kind, json_t *value, struct error *err);
int link_send_socket(struct link *link, int socket, struct error *err);
/* Sends a fault only if that does not block. */
void link_refuse(int fd, const struct error *why);
int link_receive(struct link *link, size_t size_max, struct error *err);
json_t *link_receive_json(struct link *link, enum link_kind kind, size_t size_max,
                          struct error *err);

/* Turns the last frame, which is a LINK_FAULT or was not expected, into an error. Returns -1. */
int link_fault(const struct link *link, struct error *err);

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

/* In a guest of the browser template. */
#define BROWSER_CDP_PORT 9222
#define BROWSER_VIEW_PORT 9223

/* In the URLs that lead there, as hexadecimal digits. */
#define BROWSER_TOKEN_BYTES 16

/* In a signed preview's host, in hexadecimal digits. With its port it fits a label of DNS. */
#define PREVIEW_TOKEN_LENGTH 56
/* What a visit's call has in place of an id: that token, and then the port in four such digits. */
#define PREVIEW_TICKET_LENGTH (PREVIEW_TOKEN_LENGTH + 4)

enum link_kind {
    LINK_CALL = 1, /* op, key, id, peer */
    LINK_ACCEPT,
    LINK_BODY, /* the request's JSON, with its query's parameters as strings */
    LINK_DATA, /* bytes of a file, a log or stdout */
    LINK_STDERR,
    LINK_ITEM,   /* JSON, of a list */
    LINK_SOCKET, /* with a descriptor */
    LINK_END,    /* the result as JSON, or nothing */
    LINK_FAULT,  /* an Error of the API */
};

struct link {
    int fd;
    enum link_kind kind; /* of the last frame, which lasts until the next */
    char *data;
    size_t size;
    int socket; /* that came with it, or -1 */
};

#define LINK_INIT              \
    {                          \
        .fd = -1, .socket = -1 \
    }

void link_close(struct link *link);
/* Makes each later wait for a frame fail after that long. A timeout of 0 means no limit. */
void link_set_timeout(const struct link *link, uint64_t timeout_ms);

/* All of these block. A peer that is gone is ECANCELED. */
int link_send(struct link *link, enum link_kind kind, const void *data, size_t size,
              struct error *err);
/* Takes `value` over, which may be NULL. */
int link_send_json(struct link *link, enum link_kind kind, json_t *value, struct error *err);
int link_send_socket(struct link *link, int socket, struct error *err);
/* Sends a fault only if that does not block. */
void link_refuse(int fd, const struct error *why);
int link_receive(struct link *link, size_t size_max, struct error *err);
json_t *link_receive_json(struct link *link, enum link_kind kind, size_t size_max,
                          struct error *err);

/* Always -1. Makes the last frame, a LINK_FAULT or one out of turn, the error. */
int link_fault(const struct link *link, struct error *err);

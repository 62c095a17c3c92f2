/* Builds frames of the agent's protocol ahead of time, to play one end of a connection. */
#pragma once

#include "guest/protocol.h"

struct frames {
    size_t size;
    uint8_t data[2 * FRAME_MAX];
};

/* The payload is `head`, then `tail`. */
void frames_add(struct frames *frames, enum frame_type type, const void *head, size_t head_size,
                const void *tail, size_t tail_size);
void frames_add_text(struct frames *frames, enum frame_type type, const char *text);
void frames_add_entry(struct frames *frames, uint32_t mode, const char *name);
/* A whole file or link. */
void frames_add_leaf(struct frames *frames, uint32_t mode, const char *name, const char *contents);

/* Returns a socket whose peer has sent `data` and then closed its end. */
int socket_holding(int type, const void *data, size_t size);

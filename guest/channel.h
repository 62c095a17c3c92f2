/* Frames over a stream socket, or in a file. The host and the agent both use it, and neither trusts
 * the other. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "guest/protocol.h"

struct channel {
    int fd;
    size_t frame_max; /* the largest payload that is accepted */
    uint8_t *buffer;

    /* A wait fails with ETIMEDOUT at the deadline, or after this much silence (0: never), unless
     * the silence is excused. */
    int64_t deadline;
    uint64_t patience_ms;
    bool (*excuse)(void *context);
    void *context;
};

#define CHANNEL_INIT \
    {                \
        .fd = -1     \
    }

/* The payload is followed by a NUL, and is valid until the next frame is received. */
struct frame {
    uint16_t type;
    uint32_t size;
    uint8_t *data;
};

/* Takes `fd` over, even if it fails. */
int channel_open(struct channel *channel, int fd, size_t frame_max, struct error *err);
void channel_close(struct channel *channel);

/* A peer that is gone is ECONNRESET, and one that breaks the protocol is EPROTO. */

/* Bytes with no frame around them. */
int channel_write(struct channel *channel, const void *data, size_t size, struct error *err);
int channel_read(struct channel *channel, void *data, size_t size, struct error *err);

/* The payload is `head`, then `tail`. Either may be empty. */
int channel_send(struct channel *channel, enum frame_type type, const void *head, size_t head_size,
                 const void *tail, size_t tail_size, struct error *err);
int channel_send_empty(struct channel *channel, enum frame_type type, struct error *err);
void channel_send_failure(struct channel *channel, const struct error *failure);

/* A FRAME_FAILED becomes the error. */
int channel_receive(struct channel *channel, struct frame *frame, struct error *err);
/* The same, for the one type that may come now. */
int channel_expect(struct channel *channel, enum frame_type type, struct frame *frame,
                   struct error *err);

/* Moves the fixed start of the payload into `out`. */
int frame_take(struct frame *frame, void *out, size_t size, struct error *err);
/* The rest of the payload, if it is text of up to `max` bytes. Otherwise NULL. */
char *frame_text(const struct frame *frame, size_t max, struct error *err);
/* Always fails. */
int frame_refuse(const struct frame *frame, struct error *err);

/* Sends and receives frames over a stream socket or in a file. The host and the agent both use this
 * code, and neither trusts the other. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "guest/protocol.h"

struct channel {
    int fd;
    size_t frame_max; /* the largest payload that is accepted */
    uint8_t *buffer;

    /* A wait fails with ETIMEDOUT at `deadline`, or after `timeout_ms` of silence (0 means no
     * limit). If `keep_waiting` is set and returns true, the silence is tolerated and the wait
     * continues. */
    int64_t deadline;
    uint64_t timeout_ms;
    bool (*keep_waiting)(void *context);
    void *context;
};

#define CHANNEL_INIT \
    {                \
        .fd = -1     \
    }

/* A received frame. Its payload is followed by a NUL, and is valid until the next frame is
 * received. */
struct frame {
    uint16_t type;
    uint32_t size;
    uint8_t *data;
};

/* Takes ownership of `fd`, even on failure. */
int channel_open(struct channel *channel, int fd, size_t frame_max, struct error *err);
void channel_close(struct channel *channel);

/* Changes the largest payload that is accepted. */
int channel_allow(struct channel *channel, size_t frame_max, struct error *err);

/* The functions below fail with ECONNRESET if the peer is gone, and with EPROTO if it violates the
 * protocol. */

/* These write and read raw bytes, without a frame header. */
int channel_write(struct channel *channel, const void *data, size_t size, struct error *err);
int channel_read(struct channel *channel, void *data, size_t size, struct error *err);

/* Sends a frame whose payload is `head` followed by `tail`. Either may be empty. */
int channel_send(struct channel *channel, enum frame_type type, const void *head, size_t head_size,
                 const void *tail, size_t tail_size, struct error *err);
int channel_send_empty(struct channel *channel, enum frame_type type, struct error *err);
void channel_send_failure(struct channel *channel, const struct error *failure);

/* Receives the next frame. If it is a FRAME_FAILED, this fails with the error that the frame
 * holds. */
int channel_receive(struct channel *channel, struct frame *frame, struct error *err);
/* Works like channel_receive, but fails unless the frame has the given type. */
int channel_expect(struct channel *channel, enum frame_type type, struct frame *frame,
                   struct error *err);

/* Copies the first `size` bytes of the payload into `out`, and removes them from the frame. */
int frame_take(struct frame *frame, void *out, size_t size, struct error *err);
/* Returns the rest of the payload if it is text of up to `max` bytes. Otherwise it fills `err` and
 * returns NULL. */
char *frame_text(const struct frame *frame, size_t max, struct error *err);
/* Reports that `frame` was unexpected, and returns -1. */
int frame_refuse(const struct frame *frame, struct error *err);

/* Hides secrets in the WebSocket frames that a host sends (RFC 6455). A message is passed on as it
 * arrives, so the guest may get it in other fragments than the host has sent. */
#pragma once

#include "net/interceptor/mask.h"

/* A zeroed struct awaits the first frame. */
struct frames {
    uint64_t left;  /* of the current frame's payload */
    bool is_inside; /* of a data frame */
    bool is_final;  /* that frame ends its message */
    bool has_begun; /* a message has begun, and has not ended */
    uint8_t opcode; /* of the next frame that the guest gets */
};

/* Moves whatever can pass from `in` to `out`. Returns false if the frames are malformed. */
bool frames_pass(struct frames *frames, struct mask *mask, struct buffer *in, struct buffer *out);

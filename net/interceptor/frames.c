#include "net/interceptor/frames.h"

#include <endian.h>

#include "net/gateway/cursor.h"

#define FINAL 0x80
#define RESERVED 0x70
#define CONTROL 0x08
#define OPCODE 0x0f
#define MASKED 0x80
#define SHORT_MAX 125
#define LENGTH_IN_2 126
#define LENGTH_IN_8 127

static void add_frame(struct buffer *out, uint8_t first, const struct buffer *payload)
{
    uint64_t length = htobe64(payload->size);
    size_t width = payload->size <= SHORT_MAX ? 0 : payload->size <= UINT16_MAX ? 2 : 8;
    uint8_t second = width == 0 ? (uint8_t)payload->size : width == 2 ? LENGTH_IN_2 : LENGTH_IN_8;

    buffer_add(out, (uint8_t[]){first, second}, 2);
    buffer_add(out, (uint8_t *)&length + sizeof length - width, width);
    buffer_add(out, payload->data, payload->size);
}

static void pass_payload(struct frames *frames, struct mask *mask, struct cursor *rest,
                         struct buffer *out)
{
    AUTO(buffer_free) struct buffer payload = {0};
    struct cursor piece = take(rest, MIN(frames->left, rest->left));

    frames->left -= piece.left;
    frames->is_inside = frames->left > 0;

    bool is_last = !frames->is_inside && frames->is_final;
    mask_pass(mask, piece.at, piece.left, is_last, &payload);
    if (payload.size > 0 || is_last) {
        add_frame(out, frames->opcode | (is_last ? FINAL : 0), &payload);
        frames->opcode = 0;
    }
    frames->has_begun = !is_last;
}

/* A control frame is short, and cannot be split, so it is taken whole. Returns 1 if it has taken
 * something, 0 if more must come first, and -1 for a malformed frame. */
static int take_header(struct frames *frames, const struct mask *mask, struct cursor *input,
                       struct buffer *out)
{
    AUTO(buffer_free) struct buffer payload = {0};
    struct cursor rest = *input;
    uint8_t first = (uint8_t)take_number(&rest, 1), second = (uint8_t)take_number(&rest, 1);
    uint64_t length = second == LENGTH_IN_2   ? take_number(&rest, 2)
                      : second == LENGTH_IN_8 ? take_number(&rest, 8)
                                              : second;

    if (rest.overrun)
        return 0;
    if (first & RESERVED || second & MASKED ||
        (first & CONTROL ? length > SHORT_MAX : frames->has_begun != !(first & OPCODE)))
        return -1;
    if (first & CONTROL) {
        struct cursor whole = take(&rest, length);

        if (whole.overrun)
            return 0;
        mask_whole(mask, whole.at, whole.left, &payload);
        add_frame(out, first, &payload);
    } else {
        *frames = (struct frames){length, true, first & FINAL, true,
                                  frames->has_begun ? frames->opcode : first & OPCODE};
    }
    *input = rest;
    return 1;
}

bool frames_pass(struct frames *frames, struct mask *mask, struct buffer *in, struct buffer *out)
{
    struct cursor rest = {in->data, in->size};
    int taken = 1;

    while (taken > 0 && rest.left > 0) {
        taken = frames->is_inside ? 1 : take_header(frames, mask, &rest, out);
        if (frames->is_inside)
            pass_payload(frames, mask, &rest, out);
    }
    buffer_drop(in, in->size - rest.left);
    return taken >= 0;
}

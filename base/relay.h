/* Relays bytes in both directions between two non-blocking stream sockets, and passes on
 * half-closes. */
#pragma once

#include <stdbool.h>

#include "base/loop.h"

#define RELAY_BUFFER_SIZE (64 * KIB)

/* One socket, and the data that has been read from it to be written to the other socket. */
struct relay_end {
    struct watch socket;
    struct relay *relay;
    uint8_t *buffer;
    size_t start, end;
    size_t held; /* bytes before `end` that may not be written yet */
    bool ended, ending_passed;
    bool broken; /* reading failed */
    bool cut;    /* the other socket accepted no more data */
    uint64_t bytes_read;
};

struct relay {
    struct loop *loop;
    struct relay_end ends[2];
    void (*ready)(struct relay *relay); /* called when either socket has an event */
    /* An optional filter. If it is set, relay_step adds the bytes that it reads to `held`, and this
     * function subtracts those that may pass. It returns false to refuse the stream. */
    bool (*inspect)(struct relay *relay);
};

/* Takes ownership of `fd` as end 0, even on failure. The caller stores the other socket in
 * `ends[1].socket.fd`. */
int relay_open(struct relay *relay, struct loop *loop, int fd, void (*ready)(struct relay *relay));

/* Closes both sockets. With `reset`, TCP peers get a reset instead of a normal end of stream. */
void relay_close(struct relay *relay, bool reset);

/* Reads up to `*allowance` bytes into the end's buffer, and subtracts them from `*allowance`.
 * Returns -1 if the read fails. */
int relay_fill(struct relay_end *end, uint64_t *allowance);

/* Writes up to `*allowance` more bytes of the end's buffer to the other socket, and subtracts them
 * from `*allowance`. The bytes also stay in the buffer. Returns -1 if the write fails. */
int relay_preview(struct relay_end *end, uint64_t *allowance);

/* Writes what it can of the end's buffer to the other socket. Returns -1 if the write fails. */
int relay_flush(struct relay_end *end);

enum relay_state {
    RELAY_REFUSED = -2, /* `inspect` has refused the stream */
    RELAY_BROKEN,
    RELAY_OPEN,
    RELAY_FINISHED,
};

/* Moves as much data as it can without blocking, and has the loop wait for the events that would
 * let it move more. Once `*allowance` is 0, the relay stops reading until this is called again. */
enum relay_state relay_step(struct relay *relay, uint64_t *allowance);

/* Sets the epoll events to wait for on each socket, for a caller that is still setting the relay
 * up. Returns -1 with errno set on failure. */
int relay_await(struct relay *relay, uint32_t events_0, uint32_t events_1);

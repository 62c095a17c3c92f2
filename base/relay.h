/* Carries bytes both ways between two stream sockets that do not block, half-closes included. */
#pragma once

#include <stdbool.h>

#include "base/loop.h"

#define RELAY_BUFFER_SIZE (64 * KIB)

/* One socket, and what has been read from it for the other. */
struct relay_end {
    struct watch socket;
    struct relay *relay;
    uint8_t *buffer;
    size_t start, end;
    size_t held; /* bytes before `end` that may not be written yet */
    bool ended, ending_passed;
    bool broken; /* reading failed */
    bool cut;    /* the other end took no more */
    uint64_t bytes_read;
};

struct relay {
    struct loop *loop;
    struct relay_end ends[2];
    void (*ready)(struct relay *relay); /* either socket has an event */
    /* If it is set, relay_step holds what it reads, and this lowers `held` by what may pass. It
     * returns false to refuse the stream. */
    bool (*inspect)(struct relay *relay);
};

/* Takes `fd` over as end 0, even if it fails. The owner puts the other in `ends[1].socket.fd`. */
int relay_open(struct relay *relay, struct loop *loop, int fd, void (*ready)(struct relay *relay));

/* With `reset`, TCP peers are told that the stream was cut, not that it ended. */
void relay_close(struct relay *relay, bool reset);

/* Reads up to `*allowance` bytes into the end's buffer, and takes them off it. -1 if it broke. */
int relay_fill(struct relay_end *end, uint64_t *allowance);

/* Writes up to `*allowance` more of the end's buffer to the other end, takes them off it, and
 * leaves the buffer whole. -1 if that end broke. */
int relay_preview(struct relay_end *end, uint64_t *allowance);

/* Writes what it can of the end's buffer to the other end. -1 if that broke. */
int relay_flush(struct relay_end *end);

enum relay_state {
    RELAY_REFUSED = -2, /* by `inspect` */
    RELAY_BROKEN,
    RELAY_OPEN,
    RELAY_FINISHED,
};

/* Moves what it can, and waits for whatever lets it move more. With no allowance left it stops
 * reading until it is called again. */
enum relay_state relay_step(struct relay *relay, uint64_t *allowance);

/* For an owner that is still setting the relay up. -1 with errno set. */
int relay_await(struct relay *relay, uint32_t events_0, uint32_t events_1);

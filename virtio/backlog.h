/* The requests of a drive that wait for room on the host's disk.
 *
 * Only each chain's head is kept. A retry reads the chain again and starts the request from its
 * beginning, so a backlog can be saved with the machine, and retried by another VMM. */
#pragma once

#include "virtio/device.h"

#define BACKLOG_RETRY_MS UINT64_C(200)

/* It starts as zeros, but for `event`. */
struct backlog {
    int event; /* borrowed: an eventfd that is 1 higher while the drive is stalled; or -1 */
    uint16_t heads[QUEUE_SIZE_MAX]; /* oldest first */
    unsigned count;
    unsigned due;     /* of those, the first ones, which are to be retried in this round */
    unsigned retried; /* taken, and neither answered nor added again */
    int64_t next_round;
    bool stalled;
};

/* The caller keeps the number of requests that it has not answered within QUEUE_SIZE_MAX. */
void backlog_add(struct backlog *backlog, uint16_t head);

/* Takes a request whose time has come. Call backlog_end_retry when that attempt is over. */
bool backlog_take(struct backlog *backlog, struct queue *queue, struct chain *chain);
void backlog_end_retry(struct backlog *backlog);

/* Call it after serving the device. It updates the event, and has the device served again for the
 * next round. */
void backlog_review(struct backlog *backlog, struct device *device);

/* Drops every request, when the driver has reset the device. */
void backlog_clear(struct backlog *backlog);

void backlog_save(const struct backlog *backlog, struct state_writer *writer);
int backlog_restore(struct backlog *backlog, struct queue *queue, struct state_reader *reader,
                    struct error *err);

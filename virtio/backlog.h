/* Holds a drive's requests while they wait for free space on the host's disk.
 *
 * The backlog keeps only the head of each chain. A retry reads the chain again and restarts the
 * request, so the backlog can be saved with the machine and retried by another VMM. */
#pragma once

#include "virtio/device.h"

#define BACKLOG_RETRY_MS UINT64_C(200)

/* To initialize a backlog, zero it and set `event`. */
struct backlog {
    /* A borrowed eventfd whose count is 1 higher while the drive is stalled, or -1. */
    int event;
    uint16_t heads[QUEUE_SIZE_MAX]; /* oldest first */
    unsigned count;
    unsigned due;     /* how many of the first heads to retry in this round */
    unsigned retried; /* how many retries are in flight */
    int64_t next_round;
    bool stalled;
};

/* Adds a request. The caller must never have more than QUEUE_SIZE_MAX unanswered requests. */
void backlog_add(struct backlog *backlog, uint16_t head);

/* Takes a request that is due for a retry. Call backlog_end_retry when that attempt is over. */
bool backlog_take(struct backlog *backlog, struct queue *queue, struct chain *chain);
void backlog_end_retry(struct backlog *backlog);

/* Updates the eventfd and schedules the next retries. Call it after serving the device. */
void backlog_review(struct backlog *backlog, struct device *device);

/* Drops every request. Call it when the driver resets the device. */
void backlog_clear(struct backlog *backlog);

void backlog_save(const struct backlog *backlog, struct state_writer *writer);
int backlog_restore(struct backlog *backlog, struct queue *queue, struct state_reader *reader,
                    struct error *err);

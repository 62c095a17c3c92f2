#include "virtio/backlog.h"

#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"

void backlog_add(struct backlog *backlog, uint16_t head)
{
    if (backlog->count == 0)
        backlog->next_round = deadline_in_ms(BACKLOG_RETRY_MS);
    backlog->heads[backlog->count++] = head;
}

bool backlog_take(struct backlog *backlog, struct queue *queue, struct chain *chain)
{
    if (backlog->count > 0 && backlog->due == 0 && clock_now() >= backlog->next_round) {
        backlog->due = backlog->count;
        backlog->next_round = deadline_in_ms(BACKLOG_RETRY_MS);
    }
    if (backlog->due == 0 || !queue_read_again(queue, backlog->heads[0], chain))
        return false;
    memmove(backlog->heads, backlog->heads + 1, --backlog->count * sizeof *backlog->heads);
    backlog->due--;
    backlog->retried++;
    return true;
}

void backlog_end_retry(struct backlog *backlog)
{
    backlog->retried--;
}

static void set_stalled(struct backlog *backlog, bool stalled)
{
    if (stalled == backlog->stalled)
        return;
    backlog->stalled = stalled;
    if (stalled)
        log_warning("the host's disk is full, so the guest's writes wait for room");
    else
        log_info("the guest's writes no longer wait for room");
    if (backlog->event >= 0)
        (stalled ? event_raise : event_clear)(backlog->event);
}

/* A retry that is in flight may fail again, so it does not end the stall. */
void backlog_review(struct backlog *backlog, struct device *device)
{
    set_stalled(backlog, backlog->count + backlog->retried > 0);
    if (backlog->count > 0)
        device_serve_at(device, MAX(backlog->next_round, deadline_in_ms(1)));
}

void backlog_clear(struct backlog *backlog)
{
    backlog->count = backlog->due = 0;
    set_stalled(backlog, false);
}

void backlog_save(const struct backlog *backlog, struct state_writer *writer)
{
    if (backlog->count > 0)
        state_put(writer, "WAIT", backlog->heads, backlog->count * sizeof *backlog->heads);
}

/* The heads need no check here. Like any other, each is validated when its chain is read. */
int backlog_restore(struct backlog *backlog, struct queue *queue, struct state_reader *reader,
                    struct error *err)
{
    const void *heads;
    size_t count;

    if (!state_next_is(reader, "WAIT"))
        return 0;
    TRY(state_get_array(reader, "WAIT", sizeof *backlog->heads, QUEUE_SIZE_MAX, &heads, &count,
                        err));
    memcpy(backlog->heads, heads, count * sizeof *backlog->heads);
    backlog->count = (unsigned)count;
    queue_skip(queue, (uint16_t)count);
    return 0;
}

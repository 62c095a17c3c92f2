#include "vmm/mmds/host.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/clock.h"
#include "vmm/mmds/frames.h"

#define HTTP_PORT 80
/* The most replies that can be queued. Further ones are dropped, and the guest retries. */
#define REPLIES_MAX 32

struct connection {
    struct ends ends;
    int64_t last_heard;
    struct tcp tcp;
};

/* A reply that belongs to no connection: a TCP reset or, if it has no flags, an ARP reply. */
struct reply {
    struct ends ends;
    struct segment segment;
};

struct host {
    struct neighbour neighbour;
    struct mmds *mmds;
    uint32_t address;
    struct connection *connections[MMDS_CONNECTIONS_MAX];
    size_t turn;
    struct reply replies[REPLIES_MAX];
    size_t reply_count;
};

static struct host *host_of(const struct neighbour *neighbour)
{
    return CONTAINER_OF(neighbour, struct host, neighbour);
}

static bool host_claims(const struct neighbour *neighbour, const uint8_t *head, size_t size)
{
    return frame_is_for(host_of(neighbour)->address, head, size);
}

static void reply(struct host *host, const struct ends *ends, struct segment segment)
{
    if (host->reply_count < REPLIES_MAX)
        host->replies[host->reply_count++] = (struct reply){*ends, segment};
}

static void drop(struct host *host, struct connection **slot)
{
    if (*slot) {
        host->mmds->counts[MMDS_CLOSED]++;
        tcp_close(&(*slot)->tcp);
        free(*slot);
        *slot = NULL;
    }
}

static bool joins(const struct connection *connection, const struct ends *ends)
{
    return connection && connection->ends.guest_address == ends->guest_address &&
           connection->ends.guest_port == ends->guest_port &&
           connection->ends.own_port == ends->own_port;
}

/* Returns the slot of the connection between these endpoints. Failing that, it returns a free slot,
 * or the slot of the connection that has been idle longest. */
static struct connection **find_slot(struct host *host, const struct ends *ends)
{
    struct connection **best = host->connections;

    for (struct connection **slot = best; slot < host->connections + MMDS_CONNECTIONS_MAX; slot++) {
        if (joins(*slot, ends))
            return slot;
        if (*best && (!*slot || (*slot)->last_heard < (*best)->last_heard))
            best = slot;
    }
    return best;
}

static void accept_into(struct host *host, struct connection **slot, const struct ends *ends,
                        const struct segment *syn)
{
    if (*slot && !joins(*slot, ends))
        reply(host, &(*slot)->ends, (struct segment){(*slot)->tcp.next, .flags = TH_RST});
    drop(host, slot);
    if (!(*slot = malloc(sizeof **slot)))
        return;
    (*slot)->ends = *ends;
    (*slot)->last_heard = clock_now();
    /* Reuse the guest's initial sequence number. It increases with time, as the server's must, and
     * a repeated SYN gets the same one. */
    tcp_open(&(*slot)->tcp, syn, syn->sequence);
    host->mmds->counts[MMDS_OPENED]++;
}

static void take_segment(struct host *host, const struct ends *ends, const struct segment *segment)
{
    struct connection **slot = find_slot(host, ends);

    if ((segment->flags & (TH_SYN | TH_ACK | TH_RST)) == TH_SYN &&
        ends->own_port == htons(HTTP_PORT)) {
        accept_into(host, slot, ends, segment);
    } else if (joins(*slot, ends)) {
        (*slot)->last_heard = clock_now();
        tcp_receive(&(*slot)->tcp, segment);
    } else if (!(segment->flags & TH_RST)) {
        reply(host, ends, tcp_refusal(segment));
    }
}

static void host_receive(struct neighbour *neighbour, const uint8_t *frame, size_t size)
{
    struct host *host = host_of(neighbour);
    struct segment segment;
    struct ends ends;
    enum frame_kind kind = frame_read(frame, size, &ends, &segment);

    host->mmds->counts[MMDS_FRAMES_RECEIVED]++;
    if (kind == FRAME_SEGMENT)
        take_segment(host, &ends, &segment);
    else if (kind == FRAME_ARP_REQUEST)
        reply(host, &ends, (struct segment){0});
    else
        host->mmds->counts[kind == FRAME_UNUSUAL ? MMDS_FRAMES_UNUSUAL : MMDS_FRAMES_MALFORMED]++;
}

static size_t write_reply(uint8_t *frame, const struct reply *reply)
{
    return reply->segment.flags ? frame_write_segment(frame, &reply->ends, &reply->segment)
                                : frame_write_arp_reply(frame, &reply->ends);
}

static size_t write_next_segment(struct host *host, uint8_t *frame, int64_t *deadline)
{
    int64_t now = clock_now();
    struct segment segment;

    for (size_t i = 0; i < MMDS_CONNECTIONS_MAX; i++) {
        struct connection **slot = &host->connections[host->turn++ % MMDS_CONNECTIONS_MAX];

        if (!*slot)
            continue;
        if (tcp_send(&(*slot)->tcp, host->mmds, now, &segment))
            return frame_write_segment(frame, &(*slot)->ends, &segment);
        if ((*slot)->tcp.ended)
            drop(host, slot);
        else
            *deadline = MIN(*deadline, (*slot)->tcp.resend_at);
    }
    return 0;
}

static size_t host_send(struct neighbour *neighbour, uint8_t frame[ETH_FRAME_LEN],
                        int64_t *deadline)
{
    struct host *host = host_of(neighbour);
    size_t size = host->reply_count > 0 ? write_reply(frame, &host->replies[--host->reply_count])
                                        : write_next_segment(host, frame, deadline);

    host->mmds->counts[MMDS_FRAMES_SENT] += size > 0;
    host->mmds->counts[MMDS_BYTES_SENT] += size;
    return size;
}

static void host_destroy(struct neighbour *neighbour)
{
    struct host *host = host_of(neighbour);

    for (size_t i = 0; i < MMDS_CONNECTIONS_MAX; i++)
        drop(host, &host->connections[i]);
    free(host);
}

struct neighbour *mmds_host_create(struct mmds *mmds, uint32_t address, struct error *err)
{
    struct host *host = malloc(sizeof *host);

    if (!host) {
        error_record_errno(err, "cannot create the metadata service");
        return NULL;
    }
    *host = (struct host){{host_claims, host_receive, host_send, host_destroy}, mmds, address};
    return &host->neighbour;
}

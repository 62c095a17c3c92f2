/* The server's side of one TCP connection, which carries the metadata service's HTTP.
 *
 * The link is a queue in the guest's own memory. So there is no congestion control, out-of-order
 * segments are dropped, and after a loss the server resends all unacknowledged data. */
#pragma once

#include "vmm/mmds/service.h"

#define TCP_DATA_MAX 1460
#define TCP_RESEND_MS 300
#define TCP_RESENDS_MAX 15

/* A TCP segment, with its fields in host byte order. */
struct segment {
    uint32_t sequence, acknowledged;
    uint8_t flags;
    uint16_t window;
    uint16_t data_max; /* the MSS option of a SYN; 0 if it is absent */
    const char *data;
    size_t size;
};

/* The server's sequence numbers cover its SYN, then each answer, and then its FIN. */
struct tcp {
    bool established, ended, guest_finished, acknowledgement_due;
    bool starved;                /* `input` holds no whole request */
    uint32_t expected;           /* the next sequence number that the guest should send */
    uint32_t answer_start;       /* the sequence number of `answer`, or of the next answer */
    uint32_t acknowledged, next; /* the server's first unacknowledged and next numbers */
    uint32_t highest;            /* the highest value that `next` has had */
    uint16_t window, data_max;   /* the guest's receive window and MSS */
    int64_t resend_at;           /* NEVER while nothing is outstanding */
    unsigned resends;
    struct mmds_answer answer;
    size_t input_size;
    char input[MMDS_REQUEST_MAX];
};

/* Opens a connection from the guest's SYN. `sequence` is the server's first sequence number. */
void tcp_open(struct tcp *tcp, const struct segment *syn, uint32_t sequence);
void tcp_close(struct tcp *tcp);

void tcp_receive(struct tcp *tcp, const struct segment *segment);

/* Fills in the next segment, or returns false if there is nothing to send now. The segment's data
 * is valid until the next call. Once this returns false and `ended` is set, the caller can close
 * the connection. */
bool tcp_send(struct tcp *tcp, struct mmds *mmds, int64_t now, struct segment *segment);

/* Returns the reset with which to answer a segment that belongs to no connection. */
struct segment tcp_refusal(const struct segment *segment);

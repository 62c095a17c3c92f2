/* The server's side of one TCP connection, which carries the metadata service's HTTP.
 *
 * The link is a queue in the guest's own memory. So there is no congestion control, a segment out
 * of order is dropped, and a loss is mended by sending again all that is not acknowledged. */
#pragma once

#include "vmm/mmds/service.h"

#define TCP_DATA_MAX 1460
#define TCP_RESEND_MS 300
#define TCP_RESENDS_MAX 15

/* In the host's byte order. */
struct segment {
    uint32_t sequence, acknowledged;
    uint8_t flags;
    uint16_t window;
    uint16_t data_max; /* the option of a SYN; 0 if it is absent */
    const char *data;
    size_t size;
};

/* Sequence numbers count our SYN, then each answer, then our FIN. */
struct tcp {
    bool established, ended, guest_finished, acknowledgement_due;
    bool starved;                /* `input` holds no whole request */
    uint32_t expected;           /* from the guest */
    uint32_t answer_start;       /* of `answer`, or of the next one */
    uint32_t acknowledged, next; /* ours */
    uint32_t highest;            /* that `next` has been */
    uint16_t window, data_max;   /* the guest's */
    int64_t resend_at;           /* NEVER while nothing is outstanding */
    unsigned resends;
    struct mmds_answer answer;
    size_t input_size;
    char input[MMDS_REQUEST_MAX];
};

/* Starts from the guest's SYN, with our own first sequence number. */
void tcp_open(struct tcp *tcp, const struct segment *syn, uint32_t sequence);
void tcp_close(struct tcp *tcp);

void tcp_receive(struct tcp *tcp, const struct segment *segment);

/* False if nothing is to be sent now. The segment's data is good until the next call. Once this
 * is false and `ended` is set, the connection can be closed. */
bool tcp_send(struct tcp *tcp, struct mmds *mmds, int64_t now, struct segment *segment);

/* The reset that answers a segment of no connection. */
struct segment tcp_refusal(const struct segment *segment);

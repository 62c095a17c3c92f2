#include "vmm/mmds/tcp.h"

#include <netinet/tcp.h>
#include <string.h>

#include "base/clock.h"

#define DATA_MAX_DEFAULT 536

void tcp_open(struct tcp *tcp, const struct segment *syn, uint32_t sequence)
{
    *tcp = (struct tcp){
        .expected = syn->sequence + 1,
        .answer_start = sequence + 1,
        .acknowledged = sequence,
        .next = sequence,
        .highest = sequence,
        .data_max = MIN(syn->data_max ? syn->data_max : DATA_MAX_DEFAULT, TCP_DATA_MAX),
        .resend_at = NEVER,
    };
}

void tcp_close(struct tcp *tcp)
{
    free(tcp->answer.text);
    tcp->answer = (struct mmds_answer){0};
}

static uint32_t answer_end(const struct tcp *tcp)
{
    return tcp->answer_start + (uint32_t)tcp->answer.size;
}

static bool is_before(uint32_t one, uint32_t other)
{
    return (int32_t)(one - other) < 0;
}

static void take_acknowledgement(struct tcp *tcp, const struct segment *segment)
{
    if (segment->acknowledged - tcp->acknowledged > tcp->highest - tcp->acknowledged)
        return;
    if (segment->acknowledged != tcp->acknowledged) {
        tcp->established = true;
        tcp->resend_at = NEVER;
    }
    tcp->resends = 0;
    tcp->window = segment->window;
    tcp->acknowledged = segment->acknowledged;
    if (is_before(tcp->next, tcp->acknowledged))
        tcp->next = tcp->acknowledged;
}

static void take_data(struct tcp *tcp, const struct segment *segment)
{
    uint32_t repeated = tcp->expected - segment->sequence;

    tcp->acknowledgement_due |= segment->size > 0 || segment->flags & TH_FIN || repeated != 0;
    if (repeated > segment->size || tcp->guest_finished)
        return;

    size_t size = MIN(segment->size - repeated, sizeof tcp->input - tcp->input_size);
    if (!tcp->answer.is_last) {
        memcpy(tcp->input + tcp->input_size, segment->data + repeated, size);
        tcp->input_size += size;
    }
    tcp->starved = false;
    tcp->guest_finished = segment->flags & TH_FIN && repeated + size == segment->size;
    tcp->expected += (uint32_t)size + tcp->guest_finished;
}

void tcp_receive(struct tcp *tcp, const struct segment *segment)
{
    if (segment->flags & TH_RST) {
        tcp->ended = true;
    } else if (segment->flags & TH_ACK) {
        take_acknowledgement(tcp, segment);
        if (tcp->established)
            take_data(tcp, segment);
    }
}

/* Answers the next request, but only once the guest has acknowledged all of the previous answer. */
static void answer_next(struct tcp *tcp, struct mmds *mmds)
{
    if (tcp->starved || tcp->answer.is_last || tcp->acknowledged != answer_end(tcp))
        return;
    tcp->answer_start = answer_end(tcp);
    tcp_close(tcp);

    size_t used = mmds_answer(mmds, tcp->input, tcp->input_size, &tcp->answer);
    tcp->starved = used == 0;
    tcp->answer.is_last |= tcp->starved && tcp->guest_finished;
    tcp->input_size = tcp->answer.is_last ? 0 : tcp->input_size - used;
    memmove(tcp->input, tcp->input + used, tcp->input_size);
}

/* Fills in the next part of the server's stream. Returns how many sequence numbers it uses. */
static uint32_t fill(const struct tcp *tcp, bool probing, struct segment *segment)
{
    uint32_t window = MAX(tcp->window, probing);
    uint32_t outstanding = tcp->next - tcp->acknowledged;

    if (!tcp->established) {
        segment->flags |= outstanding ? 0 : TH_SYN;
        segment->data_max = outstanding ? 0 : TCP_DATA_MAX;
        return !outstanding;
    }
    if (is_before(tcp->next, answer_end(tcp))) {
        segment->flags |= TH_PUSH;
        segment->data = tcp->answer.text + (tcp->next - tcp->answer_start);
        segment->size =
            MIN(MIN(answer_end(tcp) - tcp->next, tcp->data_max), window - MIN(window, outstanding));
        return (uint32_t)segment->size;
    }
    if (tcp->answer.is_last && tcp->next == answer_end(tcp)) {
        segment->flags |= TH_FIN;
        return 1;
    }
    return 0;
}

static bool send_next(struct tcp *tcp, int64_t now, bool probing, struct segment *segment)
{
    *segment = (struct segment){tcp->next, tcp->expected, TH_ACK,
                                (uint16_t)(sizeof tcp->input - tcp->input_size)};

    uint32_t length = fill(tcp, probing, segment);
    tcp->next += length;
    if (is_before(tcp->highest, tcp->next))
        tcp->highest = tcp->next;
    if (tcp->resend_at == NEVER && tcp->acknowledged != answer_end(tcp) + tcp->answer.is_last)
        tcp->resend_at = now + TCP_RESEND_MS * NS_PER_MS;

    bool due = length > 0 || tcp->acknowledgement_due;
    tcp->acknowledgement_due = false;
    return due;
}

bool tcp_send(struct tcp *tcp, struct mmds *mmds, int64_t now, struct segment *segment)
{
    bool overdue = now >= tcp->resend_at;

    if (tcp->ended)
        return false;
    if (overdue && ++tcp->resends > TCP_RESENDS_MAX) {
        *segment = (struct segment){tcp->next, tcp->expected, TH_RST | TH_ACK};
        tcp->ended = true;
        return true;
    }
    if (overdue) {
        tcp->next = tcp->acknowledged;
        tcp->resend_at = NEVER;
    }
    if (tcp->established)
        answer_next(tcp, mmds);
    tcp->ended = tcp->guest_finished && tcp->acknowledged == answer_end(tcp) + 1;
    return send_next(tcp, now, overdue, segment);
}

struct segment tcp_refusal(const struct segment *segment)
{
    uint32_t length =
        (uint32_t)segment->size + !!(segment->flags & TH_SYN) + !!(segment->flags & TH_FIN);

    if (segment->flags & TH_ACK)
        return (struct segment){.sequence = segment->acknowledged, .flags = TH_RST};
    return (struct segment){.acknowledged = segment->sequence + length, .flags = TH_RST | TH_ACK};
}

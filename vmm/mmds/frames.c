#include "vmm/mmds/frames.h"

#include <netinet/if_ether.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <string.h>

/* The IP TTL is 1, so that a guest which routes for others cannot forward the metadata. */
#define HOPS 1

static const uint8_t own_mac[ETH_ALEN] = {0x06, 0x01, 0x23, 0x45, 0x67, 0x01};

/* Copies a header out, since nothing in a frame is aligned. Returns false if it is truncated. */
static bool copy_at(const uint8_t *data, size_t size, size_t offset, void *out, size_t out_size)
{
    if (offset + out_size > size)
        return false;
    memcpy(out, data + offset, out_size);
    return true;
}

bool frame_is_for(uint32_t address, const uint8_t *frame, size_t size)
{
    struct ether_header ethernet;
    uint32_t target;

    if (!copy_at(frame, size, 0, &ethernet, sizeof ethernet))
        return false;

    uint16_t type = ntohs(ethernet.ether_type);
    size_t at =
        type == ETH_P_ARP ? offsetof(struct ether_arp, arp_tpa) : offsetof(struct iphdr, daddr);
    return (type == ETH_P_ARP || type == ETH_P_IP) &&
           copy_at(frame, size, ETH_HLEN + at, &target, sizeof target) && target == address;
}

static enum frame_kind read_arp(const uint8_t *packet, size_t size, struct ends *ends)
{
    struct ether_arp arp;

    if (!copy_at(packet, size, 0, &arp, sizeof arp) || arp.arp_hrd != htons(ARPHRD_ETHER) ||
        arp.arp_pro != htons(ETH_P_IP) || arp.arp_hln != ETH_ALEN ||
        arp.arp_pln != sizeof arp.arp_spa)
        return FRAME_MALFORMED;
    memcpy(&ends->guest_address, arp.arp_spa, sizeof arp.arp_spa);
    memcpy(&ends->own_address, arp.arp_tpa, sizeof arp.arp_tpa);
    return arp.arp_op == htons(ARPOP_REQUEST) ? FRAME_ARP_REQUEST : FRAME_UNUSUAL;
}

static uint16_t find_data_max(const uint8_t *options, size_t size)
{
    for (size_t at = 0; at + TCPOLEN_MAXSEG <= size && options[at] != TCPOPT_EOL;) {
        if (options[at] == TCPOPT_MAXSEG)
            return (uint16_t)(options[at + 2] << 8 | options[at + 3]);
        at += options[at] == TCPOPT_NOP ? 1 : MAX(options[at + 1], 2);
    }
    return 0;
}

static enum frame_kind read_tcp(const uint8_t *data, size_t size, struct ends *ends,
                                struct segment *segment)
{
    struct tcphdr tcp;

    if (!copy_at(data, size, 0, &tcp, sizeof tcp))
        return FRAME_MALFORMED;

    size_t head = (size_t)tcp.th_off * 4;
    if (head < sizeof tcp || head > size)
        return FRAME_MALFORMED;
    ends->guest_port = tcp.th_sport;
    ends->own_port = tcp.th_dport;
    *segment = (struct segment){
        .sequence = ntohl(tcp.th_seq),
        .acknowledged = ntohl(tcp.th_ack),
        .flags = tcp.th_flags,
        .window = ntohs(tcp.th_win),
        .data_max = find_data_max(data + sizeof tcp, head - sizeof tcp),
        .data = (const char *)data + head,
        .size = size - head,
    };
    return FRAME_SEGMENT;
}

static enum frame_kind read_ip(const uint8_t *packet, size_t size, struct ends *ends,
                               struct segment *segment)
{
    struct iphdr ip;

    if (!copy_at(packet, size, 0, &ip, sizeof ip))
        return FRAME_MALFORMED;

    size_t head = (size_t)ip.ihl * 4, total = ntohs(ip.tot_len);
    if (ip.version != IPVERSION || head < sizeof ip || total < head || total > size)
        return FRAME_MALFORMED;
    if (ip.protocol != IPPROTO_TCP || ntohs(ip.frag_off) & (IP_MF | IP_OFFMASK))
        return FRAME_UNUSUAL;
    ends->guest_address = ip.saddr;
    ends->own_address = ip.daddr;
    return read_tcp(packet + head, total - head, ends, segment);
}

enum frame_kind frame_read(const uint8_t *frame, size_t size, struct ends *ends,
                           struct segment *segment)
{
    struct ether_header ethernet;

    if (!copy_at(frame, size, 0, &ethernet, sizeof ethernet))
        return FRAME_MALFORMED;
    *ends = (struct ends){0};
    memcpy(ends->guest_mac, ethernet.ether_shost, ETH_ALEN);
    if (ethernet.ether_type == htons(ETH_P_ARP))
        return read_arp(frame + ETH_HLEN, size - ETH_HLEN, ends);
    if (ethernet.ether_type == htons(ETH_P_IP))
        return read_ip(frame + ETH_HLEN, size - ETH_HLEN, ends, segment);
    return FRAME_UNUSUAL;
}

/* Writes the Ethernet header, and returns a pointer to the payload. */
static uint8_t *write_ethernet(uint8_t *frame, const struct ends *ends, uint16_t type)
{
    struct ether_header ethernet = {.ether_type = htons(type)};

    memcpy(ethernet.ether_dhost, ends->guest_mac, ETH_ALEN);
    memcpy(ethernet.ether_shost, own_mac, ETH_ALEN);
    return mempcpy(frame, &ethernet, sizeof ethernet);
}

size_t frame_write_arp_reply(uint8_t frame[ETH_FRAME_LEN], const struct ends *ends)
{
    struct ether_arp arp = {
        {htons(ARPHRD_ETHER), htons(ETH_P_IP), ETH_ALEN, sizeof arp.arp_spa, htons(ARPOP_REPLY)}};

    memcpy(arp.arp_sha, own_mac, ETH_ALEN);
    memcpy(arp.arp_spa, &ends->own_address, sizeof arp.arp_spa);
    memcpy(arp.arp_tha, ends->guest_mac, ETH_ALEN);
    memcpy(arp.arp_tpa, &ends->guest_address, sizeof arp.arp_tpa);
    memcpy(write_ethernet(frame, ends, ETH_P_ARP), &arp, sizeof arp);
    return ETH_HLEN + sizeof arp;
}

static uint32_t add_words(uint32_t sum, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        sum += (uint32_t)((const uint8_t *)data)[i] << (i % 2 ? 0 : 8);
    return sum;
}

static uint16_t to_checksum(uint32_t sum)
{
    while (sum > UINT16_MAX)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return htons((uint16_t)~sum);
}

size_t frame_write_segment(uint8_t frame[ETH_FRAME_LEN], const struct ends *ends,
                           const struct segment *segment)
{
    const uint8_t option[] = {TCPOPT_MAXSEG, TCPOLEN_MAXSEG, (uint8_t)(segment->data_max >> 8),
                              (uint8_t)segment->data_max};
    size_t option_size = segment->data_max ? sizeof option : 0;
    size_t size = sizeof(struct tcphdr) + option_size + segment->size;
    struct iphdr ip = {
        .version = IPVERSION,
        .ihl = sizeof ip / 4,
        .tot_len = htons((uint16_t)(sizeof ip + size)),
        .ttl = HOPS,
        .protocol = IPPROTO_TCP,
        .saddr = ends->own_address,
        .daddr = ends->guest_address,
    };
    struct tcphdr tcp = {
        .th_sport = ends->own_port,
        .th_dport = ends->guest_port,
        .th_seq = htonl(segment->sequence),
        .th_ack = htonl(segment->acknowledged),
        .th_off = (sizeof tcp + option_size) / 4,
        .th_flags = segment->flags,
        .th_win = htons(segment->window),
    };

    uint8_t *packet = memcpy(write_ethernet(frame, ends, ETH_P_IP), &ip, sizeof ip);
    ip.check = to_checksum(add_words(0, packet, sizeof ip));

    uint8_t *start = mempcpy(packet, &ip, sizeof ip);
    uint8_t *data = mempcpy(mempcpy(start, &tcp, sizeof tcp), option, option_size);
    if (segment->size > 0)
        memcpy(data, segment->data, segment->size);

    uint32_t sum =
        add_words(IPPROTO_TCP + (uint32_t)size, start - 2 * sizeof ip.saddr, 2 * sizeof ip.saddr);
    tcp.th_sum = to_checksum(add_words(sum, start, size));
    memcpy(start, &tcp, sizeof tcp);
    return ETH_HLEN + sizeof ip + size;
}

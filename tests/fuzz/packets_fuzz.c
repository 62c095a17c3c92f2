/* Fuzzes the logging of a guest's packet, as the kernel's packet log delivers it. Any output must
 * be one line of JSON. */
#include <sys/socket.h>

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>

#include "net/firewall.h"
#include "net/gateway/packets.h"
#include "tests/fuzz/fuzz.h"

/* This gateway has no routing socket, so it never queries the host's routes. */
static struct gateway gateway = {.routes = -1};
static int kernel[2], log_ends[2];

void fuzz_start(void)
{
    static const uint8_t packet[] = {0x45, [9] = IPPROTO_TCP, [16] = 192, 0, 2, 1, 0, 9, 0, 80};
    AUTO_JSON *document = json_object();
    struct error err;

    MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, kernel) == 0);
    MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, log_ends) == 0 && dup2(log_ends[0], STDOUT_FILENO) > 0);
    MUST(loop_open(&gateway.loop, &err) == 0 && policy_load(&gateway.policy, document, &err) == 0);
    MUST(packets_open(&gateway, kernel[0], &err) == 0);
    fuzz_seed(packet, sizeof packet);
}

void fuzz_one(struct input input)
{
    struct nl_msg *message = netfilter_message(NFNL_SUBSYS_ULOG, NFULNL_MSG_PACKET, 0, AF_INET, 0);
    struct error err;
    char line[2 * KIB];

    MUST(message && nla_put_string(message, NFULA_PREFIX, LOGGED_DENIED) == 0);
    MUST(nla_put(message, NFULA_PAYLOAD, (int)MIN(input.size, KIB), input.data) == 0);
    MUST(send(kernel[1], nlmsg_hdr(message), nlmsg_hdr(message)->nlmsg_len, 0) > 0);
    nlmsg_free(message);
    loop_turn(&gateway.loop, 0);

    ssize_t size = recv(log_ends[1], line, sizeof line, MSG_DONTWAIT);
    if (size > 0) {
        AUTO_JSON *event = json_parse(line, (size_t)size, &err);

        MUST(event && memchr(line, '\n', (size_t)size) == line + size - 1);
    }
}

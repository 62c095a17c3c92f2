#include "net/gateway/gateway.h"

#include <errno.h>
#include <linux/rtnetlink.h>

#include "base/clock.h"

/* The token bucket holds one second's bytes divided by this number. */
#define BURSTS_EACH_SECOND 10
#define RATE_MAX (1024 * GIB)

/* Returns true if `address` belongs to the host. The host's addresses can change, so this asks the
 * kernel each time. If the query fails, the address counts as the host's. "No route" is not a
 * failure: it means that the address is not the host's. */
static bool is_host_address(int routes, uint32_t address)
{
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
        struct rtattr destination;
        uint32_t address;
    } query = {
        {sizeof query, RTM_GETROUTE, NLM_F_REQUEST},
        {.rtm_family = AF_INET, .rtm_dst_len = 32},
        {RTA_LENGTH(sizeof address), RTA_DST},
        htonl(address),
    };
    struct {
        struct nlmsghdr header;
        union {
            struct rtmsg route;
            int error;
        };
    } answer;

    if (send(routes, &query, sizeof query, 0) < 0 ||
        recv(routes, &answer, sizeof answer, 0) != sizeof answer)
        return true;
    if (answer.header.nlmsg_type == NLMSG_ERROR)
        return answer.error != -ENETUNREACH && answer.error != -EHOSTUNREACH;
    return answer.route.rtm_type != RTN_UNICAST;
}

const struct address_step *gateway_judge(struct gateway *gateway, uint32_t address, uint16_t port)
{
    static const struct address_step host = {.standing = STANDING_DENIED,
                                             .reason = "an address of the host"};
    const struct address_step *step = policy_judge_address(&gateway->policy, address, port);

    return step->standing != STANDING_DENIED && is_host_address(gateway->routes, address) ? &host
                                                                                          : step;
}

bool gateway_is_over_quota(const struct gateway *gateway)
{
    return gateway->policy.quota && gateway->bytes_used >= gateway->policy.quota;
}

static int64_t rate_of(const struct gateway *gateway)
{
    return (int64_t)MIN(gateway->policy.rate, RATE_MAX);
}

static void refill(struct gateway *gateway)
{
    int64_t now = clock_now();
    double earned = (double)(now - gateway->tokens_from) / NS_PER_SECOND * (double)rate_of(gateway);
    int64_t full = MAX(rate_of(gateway) / BURSTS_EACH_SECOND, (int64_t)KIB);

    /* If less than one byte has been earned, the time keeps accumulating until the next call. */
    if (earned >= 1) {
        gateway->tokens = (int64_t)MIN((double)gateway->tokens + earned, (double)full);
        gateway->tokens_from = now;
    }
}

uint64_t gateway_allowance(struct gateway *gateway)
{
    const struct policy *policy = &gateway->policy;
    uint64_t left =
        policy->quota ? policy->quota - MIN(gateway->bytes_used, policy->quota) : UINT64_MAX;

    if (!policy->rate)
        return left;
    refill(gateway);
    return MIN(left, (uint64_t)MAX(gateway->tokens, 0));
}

void gateway_spend(struct gateway *gateway, uint64_t bytes)
{
    gateway->bytes_used += bytes;
    if (gateway->policy.rate)
        gateway->tokens -= (int64_t)bytes;
}

bool gateway_borrow(struct gateway *gateway, uint64_t bytes)
{
    refill(gateway);
    if (gateway->policy.rate && gateway->tokens < -rate_of(gateway))
        return false;
    gateway_spend(gateway, bytes);
    return true;
}

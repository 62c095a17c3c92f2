/* Replaces net/network.c in a keeper that is never installed, and that the benchmark uses as a
 * control. The VMM still needs a tap, so it gets an unconnected one that the benchmark creates. */
#include <errno.h>
#include <sys/eventfd.h>

#include "base/tap.h"
#include "net/network.h"

int network_open(struct network *network, const struct policy *policy, struct error *err)
{
    (void)policy;
    for (size_t i = 0; i < GATEWAY_SOCKET_COUNT; i++)
        network->sockets[i] = eventfd(0, EFD_CLOEXEC);
    return network->tap = tap_open("bench-tap", err);
}

int network_connect(struct network *network, struct error *err)
{
    (void)network;
    return error_set(err, ENOTSUP, "this keeper has no network");
}

int network_apply(struct network *network, const struct policy *policy, struct error *err)
{
    (void)policy;
    return network_connect(network, err);
}

int network_count_bytes(struct network *network, uint64_t *sent, uint64_t *received,
                        struct error *err)
{
    *sent = *received = 0;
    return network_connect(network, err);
}

void network_release(struct network *network)
{
    (void)network;
}

/* Makes a sandbox's network under the public policy, with a namespace in place of the guest, so
 * that the host's side can be tested with no VM. It moves into that namespace, whose link is eth0,
 * prints the slot's address, and passes frames on until its stdin ends. */
#include <poll.h>
#include <sched.h>
#include <stdio.h>

#include "base/log.h"
#include "base/tap.h"
#include "net/network.h"
#include "net/packet_log.h"

/* There is no gateway to read the log, so this runs on kernels that cannot give one. */
int packet_log_open(struct error *err)
{
    (void)err;
    return 0;
}

static int start(struct network *network, struct error *err)
{
    AUTO_JSON *document = json_object();
    AUTO(policy_free) struct policy policy = {0};

    TRY(policy_load(&policy, document, err));
    TRY(network_open(network, &policy, err));
    TRY(network_connect(network, err));
    if (unshare(CLONE_NEWNET) < 0)
        return error_errno(err, "cannot make the guest's namespace");
    return tap_open("eth0", err);
}

static void pass_on(const struct pollfd *from, const struct pollfd *to)
{
    static char frame[128 * KIB];
    ssize_t size = from->revents & POLLIN ? read(from->fd, frame, sizeof frame) : 0;

    if (size > 0 && write(to->fd, frame, (size_t)size) < 0)
        log_warning("a frame was lost");
}

int main(void)
{
    static struct network network;
    struct error err;
    int guest = start(&network, &err);

    if (guest < 0) {
        log_failure(&err);
        return EXIT_FAILURE;
    }
    puts(address_format(network.address).text);
    fflush(stdout);

    struct pollfd ends[] = {{network.tap, POLLIN}, {guest, POLLIN}, {STDIN_FILENO, POLLIN}};
    while (poll(ends, ARRAY_LEN(ends), -1) > 0 && !ends[2].revents) {
        pass_on(&ends[0], &ends[1]);
        pass_on(&ends[1], &ends[0]);
    }
    network_release(&network);
    return EXIT_SUCCESS;
}

/* virtio-net from the guest's side, with a socket pair for its tap and a metadata service. */
#include <sys/socket.h>

#include "tests/fuzz/script.h"
#include "vmm/mmds/host.h"

static struct mmds mmds;
static int wire = -1;

static void plug(struct driver *guest)
{
    struct error err;
    int ends[2];

    fd_close(&wire);
    MUST(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends) == 0);
    wire = ends[1];
    MUST(net_create(&guest->host,
                    &(struct net_options){ends[0], .neighbour = mmds_host_create(&mmds, 0, &err)},
                    &guest->device, &err) == 0);
}

static void exchange_frames(struct driver *guest, struct input *input)
{
    struct input frame = input_string(input);

    send(wire, frame.data, frame.size, 0);
    loop_settle(&guest->loop);
    for (ssize_t size; (size = recv(wire, NULL, 0, MSG_TRUNC)) >= 0;)
        MUST((size_t)size <= NET_FRAME_MAX);
}

void fuzz_start(void)
{
    static const uint8_t receive[64] = {STEP_OWN,           20, [22] = STEP_ADD_CHAIN, 0, 0,
                                        VRING_DESC_F_WRITE, 32};
    static const uint8_t transmit[64] = {STEP_ADD_CHAIN, 1, 0, 0, 32};

    fuzz_seed(receive, sizeof receive);
    fuzz_seed(transmit, sizeof transmit);
}

void fuzz_one(struct input input)
{
    script_run(&(struct script_device){plug, exchange_frames}, input);
}

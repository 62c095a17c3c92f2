/* virtio-rng, and with it the queue and the transport, from the guest's side. */
#include "tests/fuzz/script.h"
#include "virtio/rng.h"

static void plug(struct driver *guest)
{
    struct error err;

    MUST(rng_create(&guest->host, &guest->device, &err) == 0);
}

void fuzz_start(void)
{
    static const uint8_t request[] = {STEP_ADD_CHAIN, 0, 0, VRING_DESC_F_WRITE, 32, 0};
    uint8_t indirect[5 + 2 * sizeof(struct vring_desc)] = {STEP_ADD_CHAIN, 0, 0,
                                                           VRING_DESC_F_INDIRECT, 32};
    struct vring_desc table[] = {{SCRIPT_MEMORY / 2, 8, VRING_DESC_F_NEXT, 1},
                                 WRITABLE(SCRIPT_MEMORY - 8, 8)};

    memcpy(indirect + 5, table, sizeof table);
    fuzz_seed(request, sizeof request);
    fuzz_seed(indirect, sizeof indirect);
}

void fuzz_one(struct input input)
{
    script_run(&(struct script_device){plug}, input);
}

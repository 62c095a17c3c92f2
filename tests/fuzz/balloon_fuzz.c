/* Fuzzes virtio-balloon from the guest's side. It must discard only ranges inside guest memory. */
#include "tests/fuzz/script.h"
#include "virtio/balloon.h"

#define REPORT_QUEUE 3

static void check(struct guest_memory *memory, uint64_t first, uint64_t end)
{
    MUST(first < end && end * PAGE_BYTES <= memory->size);
    MUST(first * PAGE_BYTES % DISCARD_UNIT == 0 && end * PAGE_BYTES % DISCARD_UNIT == 0);
}

static void plug(struct driver *guest)
{
    struct error err;

    guest->memory.on_discard = check;
    MUST(balloon_create(&guest->host,
                        &(struct balloon_options){{.polling_seconds = 1}, .reporting = true},
                        &guest->device, &err) == 0);
}

static void report(struct driver *guest, struct input *input)
{
    uint64_t address = input_number(input, 1) * PAGE_BYTES;

    driver_add(guest, REPORT_QUEUE, &WRITABLE(address, (uint32_t)input_number(input, 3)), 1);
    driver_kick(guest, REPORT_QUEUE);
}

void fuzz_start(void)
{
    static const uint8_t everything[] = {STEP_OWN, 0, 0, 0, SCRIPT_MEMORY >> 16};

    fuzz_seed(everything, sizeof everything);
}

void fuzz_one(struct input input)
{
    script_run(&(struct script_device){plug, report}, input);
}

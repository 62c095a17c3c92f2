#include "guest/agent/wake.h"

#include <fcntl.h>
#include <linux/random.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "guest/agent/hosts.h"

static int random_device = -1;

int wake_init(struct error *err)
{
    random_device = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    return random_device < 0 ? error_errno(err, "cannot open /dev/urandom") : 0;
}

/* This forces a reseed, because the kernel would otherwise take up to a minute to use the added
 * entropy. */
static int reseed(const struct wake *wake, struct error *err)
{
    struct {
        int bits, size;
        uint8_t bytes[sizeof wake->entropy];
    } entropy = {8 * sizeof entropy.bytes, sizeof entropy.bytes};

    memcpy(entropy.bytes, wake->entropy, sizeof entropy.bytes);
    if (ioctl(random_device, RNDADDENTROPY, &entropy) < 0 ||
        ioctl(random_device, RNDRESEEDCRNG) < 0)
        return error_errno(err, "cannot reseed the guest");
    return 0;
}

int wake_apply(struct frame *frame, struct error *err)
{
    struct wake wake;

    TRY(frame_take(frame, &wake, sizeof wake, err));
    TRY(reseed(&wake, err));

    struct timespec now = clock_timespec(wake.time_ns);
    if (clock_settime(CLOCK_REALTIME, &now) < 0)
        return error_errno(err, "cannot set the guest's clock");
    if (frame->size == 0)
        return 0;
    if (sethostname((char *)frame->data, frame->size) < 0)
        return error_errno(err, "cannot set the guest's host name");
    hosts_follow_name();
    return 0;
}

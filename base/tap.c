#include "base/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <linux/if_tun.h>
#include <linux/virtio_net.h>

#include "base/text.h"

int tap_open(const char *name, struct error *err)
{
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};

    if (!text_copy(request.ifr_name, sizeof request.ifr_name, name))
        return error_set(err, EINVAL, "a tap's name has at most %d bytes", IFNAMSIZ - 1);

    AUTO_CLOSE int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (fd < 0) {
        error_record_errno(err, "cannot open /dev/net/tun");
        return error_hint(err, "run \"modprobe tun\"; in a container, pass /dev/net/tun in");
    }
    if (ioctl(fd, TUNSETIFF, &request) < 0)
        return error_errno(err, "cannot attach to the tap %s", name);
    return fd_take(&fd);
}

int tap_prepare(int fd, struct error *err)
{
    int wanted = IFF_TAP | IFF_VNET_HDR;
    struct ifreq request = {0};

    if (ioctl(fd, TUNGETIFF, &request) < 0 || (request.ifr_flags & wanted) != wanted ||
        ioctl(fd, TUNSETVNETHDRSZ, &(int){sizeof(struct virtio_net_hdr_v1)}) < 0)
        return error_set(err, EINVAL, "it is not a tap with IFF_VNET_HDR");
    return 0;
}

#include "guest/agent/interfaces.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

#define ETHERNET "eth0"
#define RESOLV_CONF "/etc/resolv.conf"

static struct sockaddr from_variable(const char *name)
{
    union {
        struct sockaddr_in inet;
        struct sockaddr any;
    } address = {{AF_INET}};

    if (name && getenv(name))
        inet_pton(AF_INET, getenv(name), &address.inet.sin_addr);
    return address.any;
}

struct in_addr interfaces_own_address(void)
{
    struct in_addr address = {htonl(INADDR_LOOPBACK)};

    if (getenv("dayfly_address"))
        inet_pton(AF_INET, getenv("dayfly_address"), &address);
    return address;
}

static int name_resolver(struct error *err)
{
    char text[64];

    text_format(text, sizeof text, "nameserver %s\n", getenv("dayfly_router"));
    mkdir("/etc", 0755);
    TRY(file_replace(AT_FDCWD, RESOLV_CONF, text, strlen(text), err));
    return chmod(RESOLV_CONF, 0644) < 0 ? error_errno(err, "cannot share " RESOLV_CONF) : 0;
}

/* This disables IPv6, because the host drops it, and its solicitations would needlessly wake every
 * sandbox. */
static int configure_ethernet(int fd, struct error *err)
{
    struct rtentry route = {
        .rt_dst = from_variable(NULL),
        .rt_genmask = from_variable(NULL),
        .rt_gateway = from_variable("dayfly_router"),
        .rt_flags = RTF_UP | RTF_GATEWAY,
    };

    TRY(file_set(AT_FDCWD, "/proc/sys/net/ipv6/conf/" ETHERNET "/disable_ipv6", "1", err));
    if (ioctl(fd, SIOCSIFADDR,
              &(struct ifreq){.ifr_name = ETHERNET, .ifr_addr = from_variable("dayfly_address")}) <
            0 ||
        ioctl(fd, SIOCSIFNETMASK,
              &(struct ifreq){.ifr_name = ETHERNET, .ifr_addr = from_variable("dayfly_netmask")}) <
            0 ||
        ioctl(fd, SIOCSIFFLAGS,
              &(struct ifreq){.ifr_name = ETHERNET, .ifr_flags = IFF_UP | IFF_MULTICAST}) < 0 ||
        ioctl(fd, SIOCADDRT, &route) < 0)
        return error_errno(err, "cannot configure " ETHERNET);
    return name_resolver(err);
}

int interfaces_configure(struct error *err)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0 ||
        ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) < 0)
        return error_errno(err, "cannot bring up the loopback interface");
    return getenv("dayfly_router") ? configure_ethernet(fd, err) : 0;
}

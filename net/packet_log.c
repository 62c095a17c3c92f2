#include "net/packet_log.h"

#include <fcntl.h>

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>

#include "base/io.h"
#include "net/firewall.h"

#define LOGGED_BYTES 128 /* how much of each packet is copied: enough for its headers */

int packet_log_open(struct error *err)
{
    AUTO(netlink_close) struct nl_sock *socket = netlink_open(NETLINK_NETFILTER, err);
    struct nfulnl_msg_config_mode mode = {htonl(LOGGED_BYTES), NFULNL_COPY_PACKET};

    if (!socket)
        return -1;

    struct nl_msg *request =
        netfilter_message(NFNL_SUBSYS_ULOG, NFULNL_MSG_CONFIG, 0, AF_UNSPEC, PACKET_LOG_GROUP);
    if (request) {
        nla_put_u8(request, NFULA_CFG_CMD, NFULNL_CFG_CMD_BIND);
        nla_put(request, NFULA_CFG_MODE, sizeof mode, &mode);
        nla_put_u32(request, NFULA_CFG_QTHRESH, htonl(1));
        nla_put_u16(request, NFULA_CFG_FLAGS, htons(NFULNL_CFG_F_CONNTRACK));
    }
    TRY(netlink_ask(socket, request, NULL, NULL, "open the packet log", err));

    AUTO_CLOSE int fd = fcntl(nl_socket_get_fd(socket), F_DUPFD_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){MIB}, sizeof(int)) < 0)
        return error_errno(err, "cannot open the packet log");
    return fd_take(&fd);
}

#include "net/forwarding.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/ioctl.h>

#include <linux/ethtool.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter_ipv4.h>
#include <linux/sockios.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"
#include "net/firewall.h"
#include "net/nft.h"

#define LINK_SETTINGS "/proc/sys/net/ipv4/conf"
#define LOOSE "2"

#define ANSWERS "answers"
#define SEND "send"

/* ANSWERS has the last priority, so that every other table sees a reply arrive before this table
 * takes it. */
static const struct nft_chain chains[] = {
    {ANSWERS, "filter", NF_INET_PRE_ROUTING, NF_IP_PRI_LAST},
    {SEND, "filter", NF_INET_LOCAL_OUT, NF_IP_PRI_MANGLE},
};

static int is_on(const char *path, struct error *err)
{
    AUTO(blob_free) struct blob setting = {0};

    TRY(file_read(AT_FDCWD, path, 16, &setting, err));
    return setting.data[0] != '0';
}

int forwarding_host_routes(struct error *err)
{
    return is_on("/proc/sys/net/ipv4/ip_forward", err);
}

static int set_on_link(const char *link, const char *name, const char *value, struct error *err)
{
    char path[128];

    text_format(path, sizeof path, LINK_SETTINGS "/%s/%s", link, name);
    return file_set(AT_FDCWD, path, value, err);
}

/* Without a reverse path filter, the kernel would not drop a packet that is still sealed.
 * firewall.c explains sealing. */
int forwarding_open_link(const char *link, struct error *err)
{
    TRY(set_on_link(link, "rp_filter", LOOSE, err));
    return set_on_link(link, "forwarding", "1", err);
}

static int add_table(struct nl_sock *host, struct error *err)
{
    struct nft nft;

    nft_begin(&nft, NFPROTO_IPV4);
    nft_table(&nft);
    for (size_t i = 0; i < ARRAY_LEN(chains); i++)
        nft_chain(&nft, &chains[i]);
    nft_flush_rules(&nft);

    nft_rule(&nft, ANSWERS);
    nft_if_answer_to_masqueraded(&nft);
    nft_if_routed_to_link(&nft, HOST_LINK_PREFIX);
    nft_send_copy(&nft);
    nft_drop(&nft);

    /* Clamp the TCP MSS here, because the copy bypasses the forward chain that does so on a
     * router. */
    nft_rule(&nft, SEND);
    nft_if_link(&nft, NFT_META_OIFNAME, HOST_LINK_PREFIX);
    nft_if_tcp_flags(&nft, TH_SYN);
    nft_fit_segments_to_route(&nft);

    if (nft_commit(&nft, host, err) == 0)
        return 0;
    return error_hint(err, "the kernel needs nf_tables with its NAT, fib and dup modules; "
                           "with net.ipv4.ip_forward on, it can do without dup");
}

/* The transaction creates the table before it deletes it, so that it succeeds even if another
 * keeper has just removed the table. */
static int remove_table(struct nl_sock *host, struct error *err)
{
    struct nft nft;

    nft_begin(&nft, NFPROTO_IPV4);
    nft_table(&nft);
    nft_delete_table(&nft);
    return nft_commit(&nft, host, err);
}

/* The host cannot forward segments that a network card has merged by large receive offload (LRO),
 * which is why the kernel turns LRO off on any link that forwards. Most links do not have it. */
static void turn_off_lro(int socket, const char *link)
{
    struct ethtool_value flags = {ETHTOOL_GFLAGS};
    struct ifreq request = {.ifr_data = (void *)&flags};

    text_copy(request.ifr_name, sizeof request.ifr_name, link);
    if (ioctl(socket, SIOCETHTOOL, &request) == 0 && flags.data & ETH_FLAG_LRO) {
        flags = (struct ethtool_value){ETHTOOL_SFLAGS, flags.data & ~(uint32_t)ETH_FLAG_LRO};
        ioctl(socket, SIOCETHTOOL, &request);
    }
}

/* Turns off LRO on the host's other links. With `reopen`, it also enables forwarding again on the
 * links of running sandboxes, which lose it when someone turns off the host's routing. Failures are
 * ignored, because a link may vanish at any moment. */
static int prepare_links(int socket, bool reopen, struct error *err)
{
    AUTO(folder_close) DIR *links = folder_list(AT_FDCWD, LINK_SETTINGS);

    if (!links)
        return error_errno(err, "cannot list the host's links");
    for (const char *link; (link = folder_next(links));) {
        bool is_ours = text_after(link, HOST_LINK_PREFIX);

        if (is_ours && reopen)
            forwarding_open_link(link, &(struct error){0});
        else if (!is_ours && strcmp(link, "all") != 0 && strcmp(link, "default") != 0)
            turn_off_lro(socket, link);
    }
    return 0;
}

int forwarding_prepare_host(struct nl_sock *host, struct error *err)
{
    int routes = forwarding_host_routes(err);
    TRY(routes);
    int rules = nft_count_rules(host, NFPROTO_IPV4, ANSWERS, err);
    TRY(rules);

    if (routes)
        return rules > 0 ? remove_table(host, err) : 0;
    if (rules == 0)
        TRY(add_table(host, err));

    /* The loopback's forwarding setting serves as a marker, since nothing is ever forwarded from
     * that link. The kernel clears it together with the settings of the sandboxes' links, so one
     * read shows whether they need reopening, however many there are. */
    bool reopen = rules == 0 || is_on(LINK_SETTINGS "/lo/forwarding", err) != 1;
    TRY(reopen ? set_on_link("lo", "forwarding", "1", err) : 0);
    return prepare_links(nl_socket_get_fd(host), reopen, err);
}

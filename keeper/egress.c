#include "keeper/egress.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/lines.h"
#include "base/tap.h"
#include "base/text.h"
#include "keeper/confinement.h"
#include "net/gateway/gateway.h"
#include "store/grant.h"

#define REPLY_TIMEOUT_MS 20000
#define DRAIN_INTERVAL_MS 10
#define RESOLVERS_MAX 3

/* Lists the name servers as libc would read them: the first few in the file, or else this host. */
static void list_resolvers(const char *path, char *list, size_t size)
{
    AUTO(blob_free) struct blob file = {0};
    struct error ignored;
    unsigned count = 0;

    list[0] = '\0';
    file_read(AT_FDCWD, path, 64 * KIB, &file, &ignored);
    for (char *rest = file.size ? (char *)file.data : NULL; rest && count < RESOLVERS_MAX;) {
        char *words;
        const char *key = strtok_r(lines_next(&rest), " \t", &words);
        const char *server = key ? strtok_r(NULL, " \t#;", &words) : NULL;
        struct in6_addr address;

        if (server && strcmp(key, "nameserver") == 0 &&
            (inet_pton(AF_INET, server, &address) == 1 ||
             inet_pton(AF_INET6, server, &address) == 1))
            text_append(list, size, "%s%s", count++ ? "," : "", server);
    }
    if (count == 0)
        text_copy(list, size, "127.0.0.1");
}

/* A program may first have to log many connections that a change cuts, so the log is drained during
 * the wait. */
ssize_t egress_await_reply(struct keeper *keeper, int control, void *reply, size_t size)
{
    int64_t deadline = MIN(keeper->expiry, deadline_in_ms(REPLY_TIMEOUT_MS));

    while (io_wait(control, POLLIN, deadline_in_ms(DRAIN_INTERVAL_MS)) < 0 &&
           clock_now() < deadline)
        logs_drain(&keeper->logs, LOG_OF_GATEWAY);
    return recv(control, reply, size, MSG_DONTWAIT);
}

/* Sends the policy to the gateway, and waits for its answer. */
static int tell_gateway(struct keeper *keeper, char guest, struct error *err)
{
    struct egress *egress = &keeper->egress;
    AUTO(fd_list_close) struct fd_list sent = {{policy_pack(egress->policy.document, err)}, 1};

    TRY(sent.fds[0]);
    TRY(interceptor_introduce(keeper, &sent, err));
    socket_send(egress->control, &guest, 1, &sent);
    if (egress_await_reply(keeper, egress->control, &(char){0}, 1) != 1)
        return error_set(err, EIO, "the gateway does not answer");
    return 0;
}

static void stop_gateway(struct keeper *keeper)
{
    struct egress *egress = &keeper->egress;

    jailed_process_kill(&egress->gateway);
    loop_watch(&keeper->loop, &egress->gateway_exit, 0);
    fd_close(&egress->gateway.pidfd);
    fd_close(&egress->control);
    logs_drain(&keeper->logs, LOG_OF_GATEWAY);
}

void egress_cut_off(struct keeper *keeper, const char *cause)
{
    const char *last_message = keeper->logs.sources[LOG_OF_GATEWAY].notable;
    char notice[1024];
    struct error err;

    keeper->egress.cut_off = true;
    if (network_is_open(&keeper->egress.network) &&
        network_apply(&keeper->egress.network, NULL, &err) < 0)
        keeper_end(keeper, false, "%s", err.message);
    interceptor_stop(keeper);
    stop_gateway(keeper);
    text_format(notice, sizeof notice, "%s%s%s; all is refused until a policy is set", cause,
                last_message[0] ? ": " : "", last_message);
    logs_add_notice(&keeper->logs, notice);
}

static void on_gateway_exit(struct watch *watch, uint32_t events)
{
    (void)events;
    egress_cut_off(CONTAINER_OF(watch, struct keeper, egress.gateway_exit),
                   "the gateway has ended");
}

static int spawn_gateway(struct keeper *keeper, struct error *err)
{
    struct egress *egress = &keeper->egress;
    char resolvers[RESOLVERS_MAX * (INET6_ADDRSTRLEN + 1)], spent[24];
    int ends[2];

    AUTO_CLOSE int log = logs_share_pipe(&keeper->logs, LOG_OF_GATEWAY, err);
    TRY(log);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make the gateway's socket");
    egress->control = ends[0];

    AUTO_CLOSE int control = ends[1];
    int fds[GATEWAY_FD_COUNT] = {STDIN_FILENO, log, log, control};
    memcpy(fds + GATEWAY_FD_SOCKETS, egress->network.sockets, sizeof egress->network.sockets);
    list_resolvers(keeper->frozen.resolv_conf, resolvers, sizeof resolvers);
    text_format(spent, sizeof spent, "%" PRIu64, usage_quota_spent(keeper));

    struct jail jail = {
        .program = keeper->files[START_GATEWAY],
        .arguments = (char *[]){"dayfly-gateway", resolvers, spent, NULL},
        .fds = fds,
        .fd_count = GATEWAY_FD_COUNT,
        .open_files_max = GATEWAY_OPEN_FILES,
        .network = JAIL_NETWORK_CALLERS,
    };
    TRY(confinement_spawn(keeper, JAILED_GATEWAY, &jail, &egress->gateway, err));
    egress->gateway_exit = (struct watch){egress->gateway.pidfd, on_gateway_exit};
    if (loop_watch(&keeper->loop, &egress->gateway_exit, EPOLLIN) < 0)
        return error_errno(err, "cannot watch the gateway");
    return tell_gateway(keeper, GATEWAY_SAME_GUEST, err);
}

static int watch_triggers(struct keeper *keeper, uint32_t events, struct error *err)
{
    for (size_t i = 0; i < GATEWAY_SOCKET_COUNT; i++) {
        if (loop_watch(&keeper->loop, &keeper->egress.triggers[i].socket, events) < 0)
            return error_errno(err, "cannot watch the network");
    }
    return 0;
}

static int start_gateway(struct keeper *keeper, struct error *err)
{
    struct egress *egress = &keeper->egress;

    TRY(watch_triggers(keeper, 0, err));
    TRY(spawn_gateway(keeper, err));
    if (!egress->connected)
        TRY(network_connect(&egress->network, err));
    egress->connected = true;
    return 0;
}

static void on_trigger(struct watch *watch, uint32_t events)
{
    struct keeper *keeper = CONTAINER_OF(watch, struct gateway_trigger, socket)->keeper;
    struct error err;

    (void)events;
    if (start_gateway(keeper, &err) < 0)
        egress_cut_off(keeper, err.message);
}

static int send_tap(const struct egress *egress, struct error *err)
{
    if (socket_send(egress->tap_socket.fd, "", 1, &(struct fd_list){{egress->network.tap}, 1}) < 0)
        return error_errno(err, "cannot send the VMM its tap");
    return 0;
}

/* Makes the network unless it exists, and sends the VMM its tap. The keeper holds the tap too, so
 * that its counters outlast the VMM. */
static int make_network(struct keeper *keeper, struct error *err)
{
    struct egress *egress = &keeper->egress;

    if (network_is_open(&egress->network))
        return 0;
    if (network_open(&egress->network, &egress->policy, err) < 0)
        return error_wrap(err, "cannot make the network");
    egress->cut_off = false;
    loop_watch(&keeper->loop, &egress->tap_socket, 0);
    for (size_t i = 0; i < GATEWAY_SOCKET_COUNT; i++)
        egress->triggers[i] =
            (struct gateway_trigger){{egress->network.sockets[i], on_trigger}, keeper};
    TRY(watch_triggers(keeper, EPOLLIN, err));
    TRY(tap_prepare(egress->network.tap, err));
    return send_tap(egress, err);
}

/* If the network cannot be made, an empty answer tells the VMM to drop the guest's packets. */
static void make_network_or_cut_off(struct keeper *keeper)
{
    struct error err;

    if (keeper->egress.cut_off || make_network(keeper, &err) == 0)
        return;
    socket_send(keeper->egress.tap_socket.fd, "", 1, NULL);
    egress_cut_off(keeper, err.message);
}

static void on_tap_request(struct watch *watch, uint32_t events)
{
    struct keeper *keeper = CONTAINER_OF(watch, struct keeper, egress.tap_socket);

    loop_watch(&keeper->loop, watch, 0);
    if (!(events & EPOLLHUP) && !keeper->ending)
        make_network_or_cut_off(keeper);
}

int egress_open(struct keeper *keeper, struct error *err)
{
    struct egress *egress = &keeper->egress;

    egress->control = egress->gateway.pidfd = -1;
    if (policy_load(&egress->policy, keeper->frozen.policy, err) < 0)
        return error_wrap(err, "cannot make the network");
    TRY(interceptor_load(keeper, err));

    int ours = socket_pair(SOCK_SEQPACKET | SOCK_NONBLOCK, &egress->vmm_end, err);
    egress->tap_socket.fd = -1;
    return ours < 0 ? -1 : egress_move_to(keeper, ours, err);
}

int egress_move_to(struct keeper *keeper, int tap_socket, struct error *err)
{
    struct egress *egress = &keeper->egress;

    loop_drop(&keeper->loop, &egress->tap_socket);
    egress->tap_socket = (struct watch){tap_socket, on_tap_request};
    if (egress->gateway.pid > 0 && tell_gateway(keeper, GATEWAY_NEW_GUEST, err) < 0)
        egress_cut_off(keeper, err->message);
    if (network_is_open(&egress->network))
        return send_tap(egress, err);
    if (egress->cut_off)
        socket_send(tap_socket, "", 1, NULL);
    if (loop_watch(&keeper->loop, &egress->tap_socket, EPOLLIN) < 0)
        return error_errno(err, "cannot watch the network");
    return 0;
}

int egress_check_host(struct keeper *keeper, struct error *err)
{
    int prepared = network_host_is_prepared(err);

    if (prepared < 0)
        return error_wrap(err, "cannot make the network");
    return prepared ? 0 : make_network(keeper, err);
}

/* The gateway and the kernel each refuse what their own copy of the policy denies. So between the
 * two updates, nothing passes that both the old and the new policy deny. */
static int enforce(struct keeper *keeper, struct error *err)
{
    struct egress *egress = &keeper->egress;

    if (!network_is_open(&egress->network))
        return egress->cut_off ? make_network(keeper, err) : 0;
    if (egress->cut_off)
        TRY(start_gateway(keeper, err));
    else if (egress->gateway.pid > 0)
        TRY(tell_gateway(keeper, GATEWAY_SAME_GUEST, err));
    egress->cut_off = false;
    return network_apply(&egress->network, &egress->policy, err);
}

static int load(struct keeper *keeper, json_t *document, bool is_enforced, struct error *err)
{
    bool had_quota = keeper->egress.policy.quota != 0;

    TRY(policy_load(&keeper->egress.policy, document, err));
    if (!had_quota && keeper->egress.policy.quota)
        usage_begin_quota(keeper);
    if (interceptor_load(keeper, err) == 0 && (!is_enforced || enforce(keeper, err) == 0))
        return 0;
    egress_cut_off(keeper, err->message);
    return error_hint(err, "the sandbox has no network until a policy is set");
}

int egress_change(struct keeper *keeper, json_t *change, json_t *secrets, struct error *err)
{
    AUTO_JSON *document = policy_amend(keeper->egress.policy.document, change, err);

    TRY(document ? grant_amend(document, &keeper->frozen.spec, secrets, err) : -1);
    return load(keeper, document, true, err);
}

int egress_reload_secrets(struct keeper *keeper, struct error *err)
{
    return load(keeper, keeper->egress.policy.document, !keeper->egress.cut_off, err);
}

int egress_describe(struct keeper *keeper, bool with_address, json_t *answer, struct error *err)
{
    struct egress *egress = &keeper->egress;
    AUTO_JSON *shown = json_copy(egress->policy.document);
    uint64_t sent, received;
    char proxy[KIB];

    if (with_address)
        make_network_or_cut_off(keeper);
    TRY(network_count_bytes(&egress->network, &sent, &received, err));
    sent += keeper->usage.earlier.sent_bytes;
    received += keeper->usage.earlier.received_bytes;
    json_object_update_new(answer, json_pack("{ss sI sI si sb}", "address",
                                             address_format(egress->network.address).text,
                                             "sent_bytes", (json_int_t)sent, "received_bytes",
                                             (json_int_t)received, "gateway_pid",
                                             egress->gateway.pid, "cut_off", egress->cut_off));
    proxy_describe(&egress->policy.proxy, proxy, sizeof proxy);
    json_object_set_new(shown, "proxy",
                        json_string(egress->policy.proxy.kind == PROXY_NONE ? "" : proxy));
    json_object_set_new(shown, "secrets", interceptor_list_names(keeper));
    return policy_pack(shown, err);
}

void egress_close(struct keeper *keeper)
{
    jailed_process_kill(&keeper->egress.gateway);
    jailed_process_kill(&keeper->interceptor.process);
    network_release(&keeper->egress.network);
}

#include "sandbox/keeper/control.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "sandbox/keeper/ports.h"
#include "sandbox/keeper/vmm.h"
#include "sandbox/registry.h"

struct request {
    struct client *client;
    struct keeper *keeper;
    json_t *body;
    struct fd_list fds;
    json_t *answer; /* NULL for none */
    struct fd_list answer_fds;
};

static int do_release(struct request *request, struct error *err)
{
    (void)err;
    request->client->owns_sandbox = false;
    json_decref(request->answer);
    request->answer = NULL;
    return 0;
}

static int do_kill(struct request *request, struct error *err)
{
    (void)err;
    keeper_end(request->keeper, true, "it was killed");
    return 0;
}

static int do_pause(struct request *request, struct error *err)
{
    return vmm_set_paused(request->keeper, true, err);
}

static int do_resume(struct request *request, struct error *err)
{
    return vmm_set_paused(request->keeper, false, err);
}

static int do_save(struct request *request, struct error *err)
{
    return vmm_save(request->keeper, &request->fds, err);
}

static int do_ttl(struct request *request, struct error *err)
{
    static const struct field fields[] = {{"ttl_ms", FIELD_NUMBER, 0, true, .max = INT64_MAX}, {0}};
    uint64_t ttl_ms;

    TRY(json_read_known(request->body, fields, &ttl_ms, err));
    keeper_set_ttl(request->keeper, ttl_ms);
    return 0;
}

static void set_number(json_t *object, const char *key, int64_t value)
{
    json_object_set_new(object, key, json_integer(value));
}

/* From the kernel's accounts, which the VMM cannot falsify. */
static int add_usage(json_t *answer, const struct keeper *keeper, struct error *err)
{
    AUTO(blob_free) struct blob statm = {0};
    struct stat top;
    clockid_t clock;
    char path[32];
    char *rest;

    text_format(path, sizeof path, "/proc/%d/statm", keeper->vmm.pid);
    TRY(file_read(AT_FDCWD, path, KIB, &statm, err));
    if (fstat(keeper->spec.fds.fds[START_TOP_LAYER], &top) < 0 ||
        (errno = clock_getcpuclockid(keeper->vmm.pid, &clock)) != 0)
        return error_errno(err, "cannot measure the sandbox");

    int64_t resident = strtoll(strchrnul((char *)statm.data, ' '), &rest, 10);
    int64_t shared = strtoll(rest, NULL, 10);
    set_number(answer, "cpu_used_ms", clock_ns(clock) / NS_PER_MS);
    set_number(answer, "memory_used_bytes", MAX(resident - shared, 0) * (int64_t)PAGE_BYTES);
    set_number(answer, "memory_shared_bytes", shared * (int64_t)PAGE_BYTES);
    set_number(answer, "disk_used_bytes", top.st_blocks * 512);
    return 0;
}

static int do_inspect(struct request *request, struct error *err)
{
    const struct keeper *keeper = request->keeper;
    json_t *answer = request->answer;

    json_object_update(answer, keeper->spec.request);
    json_object_set_new(answer, "state", json_string(keeper->paused ? "paused" : "running"));
    set_number(answer, "created", keeper->created);
    set_number(answer, "keeper_pid", getpid());
    set_number(answer, "vmm_pid", keeper->vmm.pid);
    if (keeper->expiry != NEVER)
        set_number(answer, "ttl_left_ms", MAX(keeper->expiry - clock_now(), 0) / NS_PER_MS);
    return add_usage(answer, keeper, err);
}

static int do_set_egress(struct request *request, struct error *err)
{
    AUTO_JSON *change = policy_unpack(request->fds.count ? request->fds.fds[0] : -1, err);

    return change ? egress_change(request->keeper, change, err) : -1;
}

static int do_show_egress(struct request *request, struct error *err)
{
    request->answer_fds.count = 1;
    return request->answer_fds.fds[0] = egress_describe(request->keeper, request->answer, err);
}

static int do_flush_egress(struct request *request, struct error *err)
{
    (void)err;
    logs_drain(&request->keeper->logs, LOG_OF_GATEWAY);
    return 0;
}

struct port_pair {
    uint64_t guest, host;
};

static const struct field port_fields[] = {
    {"guest_port", FIELD_NUMBER, offsetof(struct port_pair, guest), true, 1, UINT16_MAX},
    {"host_port", FIELD_NUMBER, offsetof(struct port_pair, host), true, 0, UINT16_MAX},
    {0},
};

static int do_open_port(struct request *request, struct error *err)
{
    struct port_pair pair;

    TRY(json_read_known(request->body, port_fields, &pair, err));

    int port = ports_open(request->keeper, (uint16_t)pair.guest, (uint16_t)pair.host, err);
    set_number(request->answer, "host_port", port);
    return port;
}

static int do_close_port(struct request *request, struct error *err)
{
    struct port_pair pair;

    TRY(json_read_known(request->body, port_fields, &pair, err));
    return ports_close((uint16_t)pair.guest, err);
}

static const struct {
    const char *name;
    int (*run)(struct request *request, struct error *err);
} operations[] = {
    {"release", do_release},
    {"kill", do_kill},
    {"pause", do_pause},
    {"resume", do_resume},
    {"save", do_save},
    {"ttl", do_ttl},
    {"inspect", do_inspect},
    {"set_egress", do_set_egress},
    {"show_egress", do_show_egress},
    {"flush_egress", do_flush_egress},
    {"open_port", do_open_port},
    {"close_port", do_close_port},
};

static int dispatch(struct request *request, struct error *err)
{
    const char *name = json_string_value(json_object_get(request->body, "op"));

    for (size_t i = 0; name && i < ARRAY_LEN(operations); i++) {
        if (strcmp(name, operations[i].name) == 0)
            return operations[i].run(request, err);
    }
    return error_set(err, ENOTSUP, "the sandbox was made by Dayfly %s, which cannot do that",
                     DAYFLY_VERSION);
}

static void on_client(struct watch *watch, uint32_t events)
{
    struct client *client = CONTAINER_OF(watch, struct client, socket);
    struct request request = {client, client->keeper};
    struct error err;

    (void)events;
    if (client->keeper->ending)
        return;

    AUTO_JSON *body = request.body = message_receive(watch->fd, 0, &request.fds, &err);
    if (body) {
        request.answer = json_object();
        if (dispatch(&request, &err) < 0)
            message_send_error(watch->fd, &err);
        else if (request.answer)
            message_send(watch->fd, json_incref(request.answer), &request.answer_fds, &err);
        json_decref(request.answer);
    } else if (client->owns_sandbox) {
        keeper_end(client->keeper, true, "its creator has gone");
    } else {
        LIST_REMOVE(client, link);
        loop_drop(&client->keeper->loop, watch);
        free(client);
    }
    fd_list_close(&request.fds);
    fd_list_close(&request.answer_fds);
}

static struct client *add_client(struct keeper *keeper, int fd)
{
    struct client *client = calloc(1, sizeof *client);

    if (client)
        *client = (struct client){keeper, {fd, on_client}};
    if (!client || loop_watch(&keeper->loop, &client->socket, EPOLLIN) < 0) {
        free(client);
        return NULL;
    }
    LIST_INSERT_HEAD(&keeper->clients, client, link);
    return client;
}

static bool accept_client(struct keeper *keeper)
{
    int fd = accept4(keeper->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd >= 0 && !add_client(keeper, fd))
        close(fd);
    return fd >= 0;
}

static void on_listener(struct watch *watch, uint32_t events)
{
    (void)events;
    accept_client(CONTAINER_OF(watch, struct keeper, listener));
}

int control_open(struct keeper *keeper, int creator, struct error *err)
{
    struct client *owner = add_client(keeper, creator);

    if (!owner)
        return error_errno(err, "cannot watch the creator");
    owner->owns_sandbox = true;

    keeper->listener = (struct watch){
        socket_listen(keeper->folder, ENTRY_KEEPER, SOCK_SEQPACKET | SOCK_NONBLOCK, err),
        on_listener};
    TRY(keeper->listener.fd);
    if (loop_watch(&keeper->loop, &keeper->listener, EPOLLIN) < 0)
        return error_errno(err, "cannot watch the keeper's socket");
    return 0;
}

void control_announce_ending(struct keeper *keeper)
{
    struct client *client;

    shutdown(keeper->listener.fd, SHUT_RD);
    while (accept_client(keeper))
        continue;
    LIST_FOREACH (client, &keeper->clients, link)
        message_send_ending(client->socket.fd, keeper->cause, keeper->orderly);
}

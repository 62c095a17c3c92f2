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
#include "sandbox/snapshot/stored.h"

struct request {
    struct client *client;
    struct keeper *keeper;
    json_t *body;
    struct fd_list fds;
    json_t *answer; /* NULL for none */
    struct fd_list answer_fds;
};

static void answer_nothing(struct request *request)
{
    json_decref(request->answer);
    request->answer = NULL;
}

static int first_fd(const struct request *request)
{
    return request->fds.count ? request->fds.fds[0] : -1;
}

static int do_release(struct request *request, struct error *err)
{
    (void)err;
    request->client->owns_sandbox = false;
    answer_nothing(request);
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

static int capture(struct request *request, enum purpose purpose, const char *name,
                   struct error *err)
{
    answer_nothing(request);
    return capture_start(request->keeper, purpose, request->client->socket.fd, first_fd(request),
                         name, err);
}

static int do_fork(struct request *request, struct error *err)
{
    return capture(request, FOR_FORK, "", err);
}

static int do_snapshot(struct request *request, struct error *err)
{
    const char *name = json_string_value(json_object_get(request->body, "name"));

    TRY(home_check_name(name, "snapshot", err));
    return capture(request, FOR_SNAPSHOT, name, err);
}

static int do_hibernate(struct request *request, struct error *err)
{
    struct client *client;

    LIST_FOREACH (client, &request->keeper->clients, link) {
        if (client->owns_sandbox && !request->keeper->waking)
            return error_set(err, EBUSY, "it must end with the process that made it");
    }
    return capture(request, FOR_HIBERNATION, request->keeper->spec.id, err);
}

static int do_settle(struct request *request, struct error *err)
{
    if (capture_is_hibernating(&request->keeper->capture))
        return error_set(err, EINPROGRESS, "the sandbox is being hibernated");
    return 0;
}

/* A wake's release. Once the folder has left the store, this is the only copy of the sandbox. */
static int do_take_over(struct request *request, struct error *err)
{
    struct keeper *keeper = request->keeper;
    int store = first_fd(request);

    if (stored_remove(keeper->spec.fds.fds[START_DISKS], store, keeper->spec.id, err) < 0 &&
        faccessat(store, keeper->spec.id, F_OK, 0) == 0)
        return -1;
    request->client->owns_sandbox = keeper->waking = false;
    keeper_set_ttl(keeper, keeper->spec.ttl_ms);
    return 0;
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

/* The layers count too, the bake's among them, so that a fork does not make the figure drop. */
static int64_t disk_in_use(const struct keeper *keeper)
{
    struct fd_list files = keeper->frozen.disk;
    int64_t bytes = 0;
    struct stat info;

    files.fds[0] = keeper->top;
    for (size_t i = 0; i < files.count; i++)
        bytes += fstat(files.fds[i], &info) < 0 ? 0 : info.st_blocks * S_BLKSIZE;
    return bytes;
}

/* From the kernel's accounts, which the VMM cannot falsify. */
static int add_usage(json_t *answer, const struct keeper *keeper, struct error *err)
{
    AUTO(blob_free) struct blob statm = {0};
    clockid_t clock;
    char path[32];
    char *rest;

    text_format(path, sizeof path, "/proc/%d/statm", keeper->vmm.pid);
    TRY(file_read(AT_FDCWD, path, KIB, &statm, err));
    if ((errno = clock_getcpuclockid(keeper->vmm.pid, &clock)) != 0)
        return error_errno(err, "cannot measure the sandbox");

    int64_t resident = strtoll(strchrnul((char *)statm.data, ' '), &rest, 10);
    int64_t shared = strtoll(rest, NULL, 10);
    set_number(answer, "cpu_used_ms", clock_ns(clock) / NS_PER_MS);
    set_number(answer, "memory_used_bytes", MAX(resident - shared, 0) * (int64_t)PAGE_BYTES);
    set_number(answer, "memory_shared_bytes", shared * (int64_t)PAGE_BYTES);
    set_number(answer, "disk_used_bytes", disk_in_use(keeper));
    return 0;
}

static int do_inspect(struct request *request, struct error *err)
{
    const struct keeper *keeper = request->keeper;
    json_t *answer = request->answer;

    json_object_update(answer, keeper->frozen.facts);
    json_object_set_new(answer, "id", json_string(keeper->spec.id));
    json_object_set_new(answer, "state", json_string(keeper->paused ? "paused" : "running"));
    set_number(answer, "created", keeper->created);
    set_number(answer, "keeper_pid", getpid());
    set_number(answer, "vmm_pid", keeper->vmm.pid);
    if (keeper->expiry != NEVER)
        set_number(answer, "ttl_left_ms", MAX(keeper->expiry - clock_now(), 0) / NS_PER_MS);
    else if (keeper->waking && keeper->spec.ttl_ms)
        set_number(answer, "ttl_left_ms", (int64_t)keeper->spec.ttl_ms);
    return add_usage(answer, keeper, err);
}

static int do_set_egress(struct request *request, struct error *err)
{
    AUTO_JSON *change = policy_unpack(first_fd(request), err);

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
    bool changes_sandbox; /* in a way that a hibernation under way would lose */
} operations[] = {
    {"release", do_release},
    {"take_over", do_take_over},
    {"kill", do_kill},
    {"pause", do_pause, true},
    {"resume", do_resume, true},
    {"save", do_save, true},
    {"fork", do_fork},
    {"snapshot", do_snapshot},
    {"hibernate", do_hibernate},
    {"settle", do_settle},
    {"ttl", do_ttl, true},
    {"inspect", do_inspect},
    {"set_egress", do_set_egress, true},
    {"show_egress", do_show_egress},
    {"flush_egress", do_flush_egress},
    {"open_port", do_open_port, true},
    {"close_port", do_close_port},
};

static int dispatch(struct request *request, struct error *err)
{
    const char *name = json_string_value(json_object_get(request->body, "op"));

    for (size_t i = 0; name && i < ARRAY_LEN(operations); i++) {
        if (strcmp(name, operations[i].name) != 0)
            continue;
        if (operations[i].changes_sandbox && capture_is_hibernating(&request->keeper->capture))
            return error_set(err, EBUSY, "the sandbox is being hibernated");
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

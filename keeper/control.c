#include "keeper/control.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "keeper/persistence.h"
#include "keeper/ports.h"
#include "keeper/restore.h"
#include "keeper/vmm.h"
#include "store/checkpoints.h"
#include "store/disk_space.h"
#include "store/dormant.h"

/* A creator's connection closes while it exits. The teardown waits this long, so that on a busy
 * processor it does not delay that exit. */
#define CREATOR_EXIT_US 200

struct request {
    struct client *client;
    struct keeper *keeper;
    json_t *body;
    struct fd_list fds; /* the first is -1 if none came */
    json_t *answer;     /* NULL for none */
    struct fd_list answer_fds;
};

static void answer_nothing(struct request *request)
{
    json_decref(request->answer);
    request->answer = NULL;
}

static int do_release(struct request *request, struct error *err)
{
    (void)err;
    request->client->owns_sandbox = false;
    usage_checkpoint(request->keeper);
    answer_nothing(request);
    return 0;
}

/* If a persistent sandbox's folder cannot be removed, the caller finds the sandbox stopped and
 * tries again. */
static int do_kill(struct request *request, struct error *err)
{
    persistence_discard(request->keeper, err);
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
    return capture_start(request->keeper, purpose, request->client->socket.fd, request->fds.fds[0],
                         name, err);
}

/* Forks and snapshots may not use the disk reserve. It is kept for hibernations, and for the writes
 * of existing sandboxes. */
static int check_reserve(const struct keeper *keeper, struct error *err)
{
    return disk_reserve_check(keeper->files[START_DISKS], keeper->start.disk_reserve, err);
}

/* Children must not depend on a task in the cgroup of the parent's caller, since a service manager
 * may kill everything there. */
static int do_fork(struct request *request, struct error *err)
{
    bool answers_early =
        json_get_bool(request->body, "for_children") && !request->keeper->start.in_callers_cgroup;

    TRY(check_reserve(request->keeper, err));
    return capture(request, answers_early ? FOR_CHILDREN : FOR_CLIENT, "", err);
}

static int do_snapshot(struct request *request, struct error *err)
{
    const char *name = json_get_string(request->body, "name");

    TRY(home_check_name(name, "snapshot", err));
    TRY(check_reserve(request->keeper, err));
    return capture(request, FOR_SNAPSHOT, name, err);
}

static int do_checkpoint(struct request *request, struct error *err)
{
    struct keeper *keeper = request->keeper;

    TRY(check_reserve(keeper, err));

    AUTO_CLOSE int folder = checkpoints_make_folder(keeper->start.id.text, err);
    TRY(folder);
    answer_nothing(request);
    return capture_start(keeper, FOR_CHECKPOINT, request->client->socket.fd, folder,
                         checkpoints_next_name(folder).text, err);
}

static int do_await_checkpoints(struct request *request, struct error *err)
{
    struct keeper *keeper = request->keeper;

    if (keeper->failed_checkpoints)
        json_object_set(request->answer, "failures", keeper->failed_checkpoints);
    return keeper->capture.purpose == FOR_CHECKPOINT ? capture_check_idle(keeper, err) : 0;
}

static int do_origin(struct request *request, struct error *err)
{
    answer_nothing(request);
    return origin_send(request->keeper, request->client->socket.fd, err);
}

static int do_drop_origin(struct request *request, struct error *err)
{
    (void)err;
    origin_drop(request->keeper);
    return 0;
}

/* The old VMM would leave its mark of a full disk behind. */
static int do_restore(struct request *request, struct error *err)
{
    AUTO(snapshot_close) struct snapshot snapshot = SNAPSHOT_INIT;

    TRY(disk_full_check(request->keeper->folder, err));
    TRY(snapshot_receive(&snapshot, request->body, &request->fds, err));
    return restore_in_place(request->keeper, &snapshot, err);
}

static int do_promote(struct request *request, struct error *err)
{
    struct lineage *lineage = &request->keeper->frozen.spec.lineage;

    lineage->promoted = lineage->promoted ?: clock_date();
    return persistence_save(request->keeper, err);
}

bool control_is_attached(const struct keeper *keeper)
{
    const struct client *client;

    LIST_FOREACH (client, &keeper->clients, link) {
        if (client->owns_sandbox)
            return true;
    }
    return false;
}

static int do_hibernate(struct request *request, struct error *err)
{
    if (control_is_attached(request->keeper))
        return error_set(err, EBUSY, "it must end with the process that made it");
    answer_nothing(request);
    return capture_hibernate(request->keeper, request->client->socket.fd, request->fds.fds[0],
                             json_get_bool(request->body, "cold") ? NEXT_WAKE_COLD : NEXT_WAKE_WARM,
                             err);
}

/* The library sends this to a persistent sandbox that boots cold before any of its programs run, so
 * that what they sync is kept. It also removes the sandbox's hibernated form from the store, which
 * cannot be undone. */
static int do_store(struct request *request, struct error *err)
{
    struct keeper *keeper = request->keeper;
    const char *id = keeper->start.id.text;

    TRY(persistence_set(keeper, keeper->start.ttl_ms == 0, err));
    if (keeper->waking && stored_discard(HOME_HIBERNATED, id, err) < 0 &&
        dormant_check(id) == DORMANT_HIBERNATED)
        return -1;
    return 0;
}

/* Takes the place of "release" for a sandbox that is persistent or has been woken. */
static int do_take_over(struct request *request, struct error *err)
{
    struct keeper *keeper = request->keeper;

    TRY(do_store(request, err));
    request->client->owns_sandbox = keeper->waking = false;
    keeper_set_ttl(keeper, keeper->start.ttl_ms);
    usage_checkpoint(keeper);
    return keeper_set_mark(keeper, ENTRY_UNSETTLED, false, err);
}

/* The old TTL is suspended during the change, since storing a large disk can outlast it. */
static int do_ttl(struct request *request, struct error *err)
{
    static const struct field fields[] = {{"ttl_ms", FIELD_NUMBER, 0, true, .max = INT64_MAX}, {0}};
    struct keeper *keeper = request->keeper;
    uint64_t ttl_ms;

    TRY(json_read_known(request->body, fields, &ttl_ms, err));

    uint64_t left_ms = keeper_ttl_left(keeper);
    keeper_set_ttl(keeper, 0);

    int result = persistence_set(keeper, ttl_ms == 0 && !control_is_attached(keeper), err);
    keeper_set_ttl(keeper, result < 0 ? left_ms : ttl_ms);
    return result;
}

static int do_inspect(struct request *request, struct error *err)
{
    struct keeper *keeper = request->keeper;
    struct record record = usage_describe(keeper);

    (void)err;
    record.state = keeper->paused ? "paused" : keeper->disk_watch.full ? "disk_full" : "running";
    record.keeper_pid = (uint64_t)getpid();
    record.vmm_pid = (uint64_t)keeper->vmm.pid;
    record.expires_ms = keeper->expires_ms;
    if (keeper->expiry != NEVER)
        record.ttl_left_ms = (uint64_t)(MAX(keeper->expiry - clock_now(), 0) / NS_PER_MS);
    else if (keeper->waking && keeper->start.ttl_ms)
        record.ttl_left_ms = keeper->start.ttl_ms;
    else if (capture_is_hibernating(&keeper->capture) && keeper->capture.ttl_ms)
        record.ttl_left_ms = keeper->capture.ttl_ms;
    return json_object_update_new(request->answer, json_write_fields(record_live_fields, &record));
}

/* The policy is enforced first, so that a full disk cannot keep a sandbox from being cut off. */
static int do_set_egress(struct request *request, struct error *err)
{
    AUTO_JSON *change = policy_unpack(request->fds.fds[0], err);
    AUTO_JSON *secrets = request->fds.count > 1 ? policy_unpack(request->fds.fds[1], err) : NULL;

    if (!change || (request->fds.count > 1 && !secrets))
        return -1;

    /* A policy that could not be enforced is still the one that a cold boot must get. */
    bool enforced = egress_change(request->keeper, change, secrets, err) == 0;
    if (persistence_save(request->keeper, enforced ? err : &(struct error){0}) < 0 && enforced)
        return error_wrap(err, "the policy is in force, but would not yet outlast a crash");
    return enforced ? 0 : -1;
}

static int do_reload_secret(struct request *request, struct error *err)
{
    const char *name = json_get_string(request->body, "name") ?: "";

    return interceptor_is_granted(request->keeper, name)
               ? egress_reload_secrets(request->keeper, err)
               : 0;
}

static int do_describe_trust(struct request *request, struct error *err)
{
    return interceptor_describe_trust(request->keeper, request->answer, err);
}

static int do_show_egress(struct request *request, struct error *err)
{
    bool with_address = !json_get_bool(request->body, "without_address");

    request->answer_fds.count = 1;
    return request->answer_fds.fds[0] =
               egress_describe(request->keeper, with_address, request->answer, err);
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
    json_set_number(request->answer, "host_port", (uint64_t)port);
    return port;
}

static int do_close_port(struct request *request, struct error *err)
{
    struct port_pair pair;

    TRY(json_read_known(request->body, port_fields, &pair, err));
    return ports_close((uint16_t)pair.guest, err);
}

/* An operation whose effect would be lost during a hibernation or a wake must wait for it to
 * end. */
enum {
    HIBERNATION = 1 << 0,
    WAKE = 1 << 1,
};

static const struct {
    const char *name;
    int (*run)(struct request *request, struct error *err);
    unsigned waits_for;
} operations[] = {
    {"release", do_release},
    {"store", do_store},
    {"take_over", do_take_over},
    {"kill", do_kill},
    {"pause", do_pause, HIBERNATION},
    {"resume", do_resume, HIBERNATION},
    {"save", do_save, HIBERNATION | WAKE},
    {"fork", do_fork},
    {"snapshot", do_snapshot},
    {"checkpoint", do_checkpoint},
    {"await_checkpoints", do_await_checkpoints},
    {"origin", do_origin},
    {"drop_origin", do_drop_origin, HIBERNATION},
    {"restore", do_restore, HIBERNATION | WAKE},
    {"promote", do_promote, HIBERNATION | WAKE},
    {"hibernate", do_hibernate, HIBERNATION | WAKE},
    /* An older keeper would ignore "cold", but it refuses this name. */
    {"hibernate_cold", do_hibernate, HIBERNATION | WAKE},
    {"ttl", do_ttl, HIBERNATION | WAKE},
    {"inspect", do_inspect},
    {"set_egress", do_set_egress, HIBERNATION | WAKE},
    /* A keeper from before secrets would ignore them, but it refuses this name. */
    {"set_secrets", do_set_egress, HIBERNATION | WAKE},
    {"reload_secret", do_reload_secret},
    {"describe_trust", do_describe_trust},
    {"show_egress", do_show_egress},
    {"flush_egress", do_flush_egress},
    {"open_port", do_open_port, HIBERNATION | WAKE},
    {"close_port", do_close_port},
};

static int dispatch(struct request *request, struct error *err)
{
    const char *name = json_get_string(request->body, "op");
    unsigned under_way = (request->keeper->waking ? WAKE : 0) |
                         (capture_is_hibernating(&request->keeper->capture) ? HIBERNATION : 0);

    for (size_t i = 0; name && i < ARRAY_LEN(operations); i++) {
        if (strcmp(name, operations[i].name) != 0)
            continue;
        if (operations[i].waits_for & under_way)
            return error_set(err, EINPROGRESS, "the sandbox is being woken or hibernated");
        return operations[i].run(request, err);
    }
    return error_set(err, ENOTSUP, "the sandbox was made by Dayfly %s, which cannot do that",
                     DAYFLY_VERSION);
}

static void on_client(struct watch *watch, uint32_t events)
{
    struct client *client = CONTAINER_OF(watch, struct client, socket);
    struct request request = {client, client->keeper, .fds.fds = {-1}};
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
        usleep(CREATOR_EXIT_US);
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
    int fd = loop_accept(&keeper->loop, &keeper->listener);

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
    bool kept = keeper->folder >= 0 && dormant_check(keeper->start.id.text) != NOT_DORMANT;
    struct client *client;

    shutdown(keeper->listener.fd, SHUT_RD);
    while (accept_client(keeper))
        continue;
    LIST_FOREACH (client, &keeper->clients, link)
        keeper_send_ending(client->socket.fd, keeper->cause, keeper->orderly, kept);
}

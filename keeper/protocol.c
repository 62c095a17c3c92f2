#include "keeper/protocol.h"

#include <errno.h>
#include <poll.h>

#include "base/io.h"
#include "net/policy.h"

_Static_assert(START_FD_COUNT + 3 + 2 * SNAPSHOT_STACK_MAX <= SOCKET_FDS_MAX, "one message");

#define IN_SNAPSHOT(member) offsetof(struct snapshot, member)

/* The parts of a snapshot that are not files. They are sent as the object "facts". */
static const struct field fact_fields[] = {
    {"", FIELD_TABLE, IN_SNAPSHOT(spec), .fields = spec_fields},
    {"resolv_conf", FIELD_TEXT, IN_SNAPSHOT(resolv_conf), true, 1, PATH_MAX - 1},
    {"quota_spent", FIELD_NUMBER, IN_SNAPSHOT(quota_spent), .max = INT64_MAX},
    {0},
};

int snapshot_pack(const struct snapshot *snapshot, json_t *message, struct fd_list *fds,
                  struct error *err)
{
    int policy = policy_pack(snapshot->policy, err);

    TRY(policy);
    json_object_set_new(message, "facts", json_write_fields(fact_fields, snapshot));
    json_object_set_new(message, "stored", json_boolean(snapshot->stored));
    json_set_number(message, "memory_files", snapshot->memory.count);
    json_set_number(message, "disk_files", snapshot->disk.count);
    if (snapshot->writer >= 0) {
        json_object_set_new(message, "has_writer", json_true());
        fds->fds[fds->count++] = snapshot->writer;
    }
    fd_list_extend(fds, &(struct fd_list){{policy, snapshot->state}, 2});
    fd_list_extend(fds, &snapshot->memory);
    fd_list_extend(fds, &snapshot->disk);
    return policy;
}

int snapshot_send(const struct snapshot *snapshot, int socket, json_t *message, struct fd_list fds,
                  struct error *err)
{
    AUTO_JSON *owned = message;
    AUTO_CLOSE int policy = snapshot_pack(snapshot, owned, &fds, err);

    return policy < 0 ? -1 : message_send(socket, json_incref(owned), &fds, err);
}

int snapshot_receive(struct snapshot *snapshot, json_t *message, struct fd_list *fds,
                     struct error *err)
{
    size_t memory_files = (size_t)json_get_integer(message, "memory_files");
    size_t disk_files = (size_t)json_get_integer(message, "disk_files");
    bool has_writer = json_get_bool(message, "has_writer");

    if (MIN(memory_files, disk_files) == 0 || MAX(memory_files, disk_files) > SNAPSHOT_STACK_MAX ||
        fds->count < 2U + has_writer + memory_files + disk_files)
        return error_set(err, EPROTO, "a snapshot came without its files");

    int result = json_read_known(json_object_get(message, "facts"), fact_fields, snapshot, err);
    json_incref(snapshot->spec.labels);
    TRY(result);
    snapshot->stored = json_get_bool(message, "stored");
    snapshot->disk = fd_list_split(fds, disk_files);
    snapshot->memory = fd_list_split(fds, memory_files);
    snapshot->state = fds->fds[--fds->count];

    AUTO_CLOSE int policy = fds->fds[--fds->count];
    snapshot->writer = has_writer ? fds->fds[--fds->count] : -1;
    lseek(policy, 0,
          SEEK_SET); /* a request that had to wait comes with the same descriptor again */
    snapshot->policy = policy_unpack(policy, err);
    return snapshot->policy ? 0 : -1;
}

void keeper_send_ending(int fd, const char *cause, bool orderly, bool kept)
{
    message_send(fd, json_pack("{ss sb sb}", "ended", cause, "orderly", orderly, "kept", kept),
                 NULL, &(struct error){0});
}

/* Returns true, and sets the error, if `message` says that the sandbox has ended. `message` is NULL
 * after a failure, and a connection that was closed with no message counts as an ending too. */
static bool is_ending(json_t *message, struct error *err)
{
    const char *cause = !message && err->code == ENOTCONN ? "its keeper is gone"
                                                          : json_get_string(message, "ended");
    bool kept = json_get_bool(message, "kept");

    if (cause)
        error_record(err, ESRCH, "the sandbox has %s: %s", kept ? "stopped" : "ended", cause);
    if (cause && kept)
        error_record_hint(err, "\"dayfly wake\" brings it back");
    return cause != NULL;
}

json_t *keeper_receive(int fd, int64_t deadline, struct fd_list *fds, struct error *err)
{
    if (io_wait(fd, POLLIN, deadline) < 0) {
        error_record(err, ETIMEDOUT, "the sandbox's keeper does not answer");
        return NULL;
    }

    AUTO_JSON *message = message_receive(fd, 0, fds, err);
    return is_ending(message, err) ? NULL : json_incref(message);
}

int keeper_peek_ending(int fd, int64_t deadline, struct error *err)
{
    TRY(io_wait(fd, POLLIN, deadline));

    AUTO_JSON *message = message_peek(fd, err);
    return is_ending(message, err) && json_get_bool(message, "orderly");
}

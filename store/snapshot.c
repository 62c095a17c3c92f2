#include "store/snapshot.h"

#include <errno.h>

#include "base/file.h"
#include "base/message.h"
#include "net/policy.h"

_Static_assert(START_FD_COUNT + 2 + 2 * SNAPSHOT_STACK_MAX <= SOCKET_FDS_MAX, "one message");

struct summary {
    json_t *facts;
    uint64_t memory_files, disk_files;
    bool stored;
};

static const struct field summary_fields[] = {
    {"facts", FIELD_OBJECT, offsetof(struct summary, facts), true},
    {"memory_files", FIELD_NUMBER, offsetof(struct summary, memory_files), true, 1,
     SNAPSHOT_STACK_MAX},
    {"disk_files", FIELD_NUMBER, offsetof(struct summary, disk_files), true, 1, SNAPSHOT_STACK_MAX},
    {"stored", FIELD_BOOL, offsetof(struct summary, stored), true},
    {0},
};

void snapshot_close(struct snapshot *snapshot)
{
    json_decref(snapshot->facts);
    json_decref(snapshot->policy);
    fd_close(&snapshot->state);
    fd_list_close(&snapshot->memory);
    fd_list_close(&snapshot->disk);
    *snapshot = (struct snapshot)SNAPSHOT_INIT;
}

int snapshot_send(const struct snapshot *snapshot, int socket, json_t *message, struct fd_list fds,
                  struct error *err)
{
    AUTO_JSON *owned = message;
    AUTO_CLOSE int policy = policy_pack(snapshot->policy, err);

    TRY(policy);
    if (json_object_update_new(owned, json_pack("{sO sI sI sb}", "facts", snapshot->facts,
                                                "memory_files", (json_int_t)snapshot->memory.count,
                                                "disk_files", (json_int_t)snapshot->disk.count,
                                                "stored", snapshot->stored)) < 0)
        return error_set(err, ENOMEM, "out of memory");
    fd_list_extend(&fds, &(struct fd_list){{policy, snapshot->state}, 2});
    fd_list_extend(&fds, &snapshot->memory);
    fd_list_extend(&fds, &snapshot->disk);
    return message_send(socket, json_incref(owned), &fds, err);
}

int snapshot_receive(struct snapshot *snapshot, json_t *message, struct fd_list *fds,
                     struct error *err)
{
    struct summary summary;

    TRY(json_read_known(message, summary_fields, &summary, err));
    if (fds->count < 2 + summary.memory_files + summary.disk_files)
        return error_set(err, EPROTO, "a snapshot came without its files");
    snapshot->facts = json_incref(summary.facts);
    snapshot->stored = summary.stored;
    snapshot->disk = fd_list_split(fds, summary.disk_files);
    snapshot->memory = fd_list_split(fds, summary.memory_files);
    snapshot->state = fds->fds[--fds->count];

    AUTO_CLOSE int policy = fds->fds[--fds->count];
    snapshot->policy = policy_unpack(policy, err);
    return snapshot->policy ? 0 : -1;
}

static int reopen(int *fds, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_CLOSE int old = fds[i];

        TRY(fds[i] = file_reopen(old, err));
    }
    return 0;
}

int snapshot_reopen(struct snapshot *snapshot, struct error *err)
{
    TRY(reopen(&snapshot->state, 1, err));
    TRY(reopen(snapshot->memory.fds, snapshot->memory.count, err));
    return reopen(snapshot->disk.fds, snapshot->disk.count, err);
}

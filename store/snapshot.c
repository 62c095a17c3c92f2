#include "store/snapshot.h"

#include "base/file.h"

void snapshot_close(struct snapshot *snapshot)
{
    json_decref(snapshot->spec.labels);
    json_decref(snapshot->policy);
    fd_close(&snapshot->state);
    fd_close(&snapshot->writer);
    fd_list_close(&snapshot->memory);
    fd_list_close(&snapshot->disk);
    *snapshot = (struct snapshot)SNAPSHOT_INIT;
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

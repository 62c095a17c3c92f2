/* The calls about the service itself. */
#include <fcntl.h>

#include "base/file.h"
#include "base/spawn.h"
#include "service/broker/call.h"

int call_health(struct call *call)
{
    call->result = json_pack("{ss}", "status", "ok");
    return 0;
}

int call_me(struct call *call)
{
    call->result = key_describe(&call->key);
    return 0;
}

int call_unsupported(struct call *call)
{
    return error_set(last_error(), FAULT_UNSUPPORTED, "this service cannot do %s",
                     call->operation->name);
}

int call_doctor(struct call *call)
{
    AUTO(blob_free) struct blob report = {0};
    struct error *err = last_error();
    char path[PATH_MAX];
    int ends[2];

    installed_path("bin/dayfly", path);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot run %s", path);

    AUTO_CLOSE int output = ends[0];
    pid_t pid = spawn_start(
        &(struct spawn){(char *[]){path, "doctor", "--json", NULL}, environ, ends[1], -1}, err);
    close(ends[1]);
    TRY(pid);
    TRY(file_read_fd(output, MIB, &report, err));
    spawn_reap(pid);
    if (!(call->result =
              json_loadb((char *)report.data, report.size, JSON_DISABLE_EOF_CHECK, NULL)))
        return error_set(err, FAULT_INTERNAL, "the doctor failed: %s", report.data);
    return 0;
}

/* The calls that run something. */
#include <errno.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/spawn.h"
#include "service/broker/call.h"
#include "service/broker/command.h"
#include "store/home.h"

static int send_stderr(void *call, const void *data, size_t size)
{
    return link_send(&((struct call *)call)->link, LINK_STDERR, data, size, last_error());
}

/* A first piece of no bytes tells the front that the command has begun. */
static int execute(struct call *call, struct dayfly_exec_options options)
{
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);

    options.on_stdout = call_send_data;
    options.on_stderr = send_stderr;
    options.context = call;
    TRY(call_end_with_caller(call));

    dayfly_command *command = dayfly_command_start(call->sandbox, &options);
    bool ended = command && link_send(&call->link, LINK_DATA, NULL, 0, last_error()) == 0 &&
                 dayfly_command_wait(command, &result) == 0;
    dayfly_command_close(command);
    if (!ended)
        return -1;
    call->result =
        json_pack("{si sb sI so*}", "exit_code", result.status, "timed_out", result.timed_out,
                  "duration_ms", (json_int_t)(result.duration_us / 1000), "pid",
                  result.pid ? json_integer(result.pid) : NULL);
    return 0;
}

int call_exec(struct call *call)
{
    AUTO(command_free) struct asked_command command = {0};

    TRY(command_read(&command, call->body, last_error()));
    return execute(call, command.options);
}

/* The sandbox is attached, and so ends with this worker at the latest. */
int call_run(struct call *call)
{
    static const struct field fields[] = {
        {"sandbox", FIELD_OBJECT, 0}, {"command", FIELD_OBJECT, sizeof(json_t *), true}, {0}};
    AUTO(command_free) struct asked_command command = {0};
    AUTO_JSON *nothing = json_object();
    json_t *parts[2] = {nothing};

    TRY(json_read_fields(call->body, fields, parts, last_error()));
    TRY(command_read(&command, parts[1], last_error()));
    if (command.options.flags & DAYFLY_EXEC_DETACH)
        return error_set(last_error(), EINVAL,
                         "a run ends with its command, so that cannot be detached");
    TRY(call_launch(call, parts[0], DAYFLY_CREATE_ATTACHED));
    return execute(call, command.options);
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

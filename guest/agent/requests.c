#include "guest/agent/requests.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "guest/agent/account.h"
#include "guest/agent/apply.h"
#include "guest/agent/cells.h"
#include "guest/agent/connections.h"
#include "guest/agent/defaults.h"
#include "guest/agent/disk.h"
#include "guest/agent/files.h"
#include "guest/agent/hook.h"
#include "guest/agent/job_requests.h"
#include "guest/agent/session.h"
#include "guest/agent/survey.h"
#include "guest/agent/tunnel.h"
#include "guest/agent/wake.h"
#include "guest/agent/watch.h"
#include "guest/agent/watchers.h"
#include "guest/tree.h"

/* Returns a path that the caller frees, or NULL. A relative one is prefixed with the default
 * directory's path rather than resolved from the working directory, because a command may have
 * replaced that directory. */
static char *resolve(const char *given, struct error *err)
{
    const char *start = defaults_get()->directory[0] ? defaults_get()->directory : WORKSPACE;
    char *path = malloc(PATH_MAX);

    if (!path) {
        error_record_errno(err, "cannot read the request");
        return NULL;
    }
    if (given && given[0] &&
        (given[0] == '/' ? text_copy(path, PATH_MAX, given)
                         : text_format(path, PATH_MAX, "%s/%s", start, given)))
        return path;
    free(path);
    error_record(err, EINVAL, "the guest's path is empty or too long");
    return NULL;
}

/* The strings are copied, because further frames overwrite the request. */
static int serve_write(struct channel *channel, struct frame *request, struct error *err)
{
    struct write_request write = {0};
    struct strings strings;
    struct write header;

    TRY(frame_take(request, &header, sizeof header, err));

    AUTO_FREE uint8_t *copy = malloc(request->size + 1);
    if (!copy)
        return error_errno(err, "cannot read the request");
    request->data = memcpy(copy, request->data, request->size + 1);
    TRY(strings_open(&strings, request, err));
    write.flags = header.flags;
    write.user = strings_next(&strings);

    AUTO_FREE char *path = resolve(strings_next(&strings), err);
    if (!(write.path = path))
        return -1;
    write.name = strings_next(&strings) ?: ".";
    if (strlen(write.name) > NAME_MAX)
        return error_set(err, ENAMETOOLONG, "the name of the copy is too long");
    for (size_t i = 0; i < ATTRIBUTES_MAX; i++)
        write.attributes[i] = strings_next(&strings);
    return files_write(channel, &write, err);
}

static int serve_rename(struct channel *channel, struct frame *request, struct error *err)
{
    struct strings strings;

    (void)channel;
    TRY(strings_open(&strings, request, err));

    AUTO_FREE char *from = resolve(strings_next(&strings), err);
    AUTO_FREE char *to = resolve(strings_next(&strings), err);
    return from && to ? files_rename(from, to, err) : -1;
}

static int serve_home(struct channel *channel, struct frame *request, struct error *err)
{
    const char *user = frame_text(request, LOGIN_NAME_MAX, err);
    struct account account;

    TRY(user ? account_find(&account, user[0] ? user : defaults_get()->user, err) : -1);
    return channel_send(channel, FRAME_DATA, account.home, strlen(account.home), NULL, 0, err);
}

/* The signal reaches every process but this one and the kernel's. */
static int serve_hold(struct channel *channel, struct frame *request, struct error *err)
{
    (void)channel, (void)request;
    if (getpid() != 1)
        return error_set(err, EPERM, "only a guest's first process may stop the others");
    kill(-1, SIGSTOP);
    return 0;
}

static int wake_fresh(struct frame *request, struct error *err)
{
    TRY(wake_apply(request, err));
    return hook_notify(HOOK_FRESH, err);
}

/* Failures of the reset and the hook are only logged. A guest must still wake if it has lost the
 * kernel module that resets connections, or if its user has killed the hook. */
static int wake_copy(struct frame *request, struct error *err)
{
    TRY(wake_apply(request, err));
    if (connections_reset(err) < 0)
        log_failure(err);
    if (hook_notify(HOOK_COPY, err) < 0)
        log_failure(err);
    return 0;
}

/* A request has one of the two kinds of handler. The second is for a payload that is a path. */
static const struct handler {
    enum frame_type type;
    int (*serve)(struct channel *channel, struct frame *request, struct error *err);
    int (*serve_path)(struct channel *channel, const char *path, struct error *err);
} handlers[] = {
    {FRAME_WRITE, serve_write},
    {FRAME_RENAME, serve_rename},
    {FRAME_PORTS, connections_list_ports},
    {FRAME_PROCESS_LIST, job_requests_list},
    {FRAME_PROCESS_WAIT, job_requests_wait},
    {FRAME_PROCESS_READ, job_requests_read},
    {FRAME_PROCESS_WRITE, job_requests_write},
    {FRAME_PROCESS_SIGNAL, job_requests_signal},
    {FRAME_PROCESS_RESIZE, job_requests_resize},
    {FRAME_HOLD, serve_hold},
    {FRAME_HOME, serve_home},
    {FRAME_WATCHER_READ, watchers_read},
    {FRAME_WATCHER_CLOSE, watchers_close},
    {FRAME_DIGEST, disk_send_digests},
    {FRAME_APPLY, apply_changes},
    {FRAME_RESOLVE, .serve_path = disk_resolve},
    {FRAME_SURVEY, .serve_path = survey_send},
    {FRAME_GET_FROM_DISK, .serve_path = disk_send_file},
    {FRAME_PUT, .serve_path = files_put},
    {FRAME_GET, .serve_path = tree_send},
    {FRAME_GET_SPARSE, .serve_path = files_get_sparse},
    {FRAME_GET_ARCHIVE, .serve_path = files_get_archive},
    {FRAME_STAT, .serve_path = files_stat},
    {FRAME_STAT_DETAILED, .serve_path = files_stat_detailed},
    {FRAME_LIST, .serve_path = files_list},
    {FRAME_LIST_DETAILED, .serve_path = files_list_detailed},
    {FRAME_LIST_TREE, .serve_path = files_list_tree},
    {FRAME_REMOVE, .serve_path = files_remove},
    {FRAME_REMOVE_TREE, .serve_path = files_remove_tree},
    {FRAME_WATCH, .serve_path = watch_folder},
    {FRAME_WATCH_TREE, .serve_path = watch_tree},
    {FRAME_WATCHER_OPEN, .serve_path = watchers_open},
    {FRAME_WATCHER_OPEN_TREE, .serve_path = watchers_open_tree},
};

static int call_handler(const struct handler *handler, struct channel *channel,
                        struct frame *request, struct error *err)
{
    if (handler->serve)
        return handler->serve(channel, request, err);

    const char *given = frame_text(request, PATH_MAX - 1, err);
    AUTO_FREE char *path = given ? resolve(given, err) : NULL;
    return path ? handler->serve_path(channel, path, err) : -1;
}

/* Serves a request whose answer ends with FRAME_DONE. */
static int serve_plain(struct channel *channel, struct frame *request, struct error *err)
{
    if (request->type == FRAME_WAKE)
        return wake_fresh(request, err);
    if (request->type == FRAME_WAKE_COPY)
        return wake_copy(request, err);
    if (request->type == FRAME_SEAL)
        return hook_seal(err);
    if (request->type == FRAME_ENVIRONMENT)
        return defaults_set_template(request, err);
    if (request->type == FRAME_DEFAULTS)
        return defaults_amend(request, err);
    if (request->type == FRAME_SYNC) {
        sync();
        return 0;
    }
    for (size_t i = 0; i < ARRAY_LEN(handlers); i++) {
        if (request->type == handlers[i].type)
            return call_handler(&handlers[i], channel, request, err);
    }
    return error_set(err, ENOTSUP, "this guest's agent does not know request %u", request->type);
}

/* A command is the last request on its connection, because input for it may still be in transit. */
int requests_serve(struct channel *channel, struct group *group, struct error *err)
{
    for (struct frame request;;) {
        TRY(channel_receive(channel, &request, err));
        if (request.type == FRAME_EXEC)
            return session_run(channel, &request, group, err);
        if (request.type == FRAME_CONNECT || request.type == FRAME_CONNECT_OUTWARD)
            return tunnel_run(channel, &request, err);
        if (request.type == FRAME_CELL)
            return cells_hand_over(channel, &request, err);
        TRY(serve_plain(channel, &request, err));
        TRY(channel_send_empty(channel, FRAME_DONE, err));
    }
}

/* Watching a guest's directory. */
#include "base/clock.h"
#include "sandbox/guest_request.h"

#define FEATURE "watching a directory"

static int report_change(struct frame *frame, dayfly_change_fn *report, void *context,
                         struct error *err)
{
    static const char *const kinds[] = {
        [CHANGE_STARTED] = "started",   [CHANGE_CREATED] = "created",
        [CHANGE_MODIFIED] = "modified", [CHANGE_REMOVED] = "removed",
        [CHANGE_OVERFLOW] = "overflow",
    };
    static const char *const details[] = {
        [DETAIL_RENAMED] = "renamed", [DETAIL_WRITTEN] = "written", [DETAIL_REPLACED] = "replaced"};
    struct change change;

    if (frame->type != FRAME_CHANGE)
        return frame_refuse(frame, err);
    TRY(frame_take(frame, &change, sizeof change, err));
    if (change.kind >= ARRAY_LEN(kinds) || change.detail >= ARRAY_LEN(details))
        return frame_refuse(frame, err);

    struct dayfly_change public = {kinds[change.kind], frame_text(frame, PATH_MAX - 1, err),
                                   change.is_directory != 0, details[change.detail]};
    return public.path ? api_check_callback(report(context, &public), err) : -1;
}

static int receive_changes(struct guest_request *request, dayfly_change_fn *report, void *context)
{
    /* The agent is silent while it walks a large tree. */
    request->channel.timeout_ms = AGENT_LONG_TIMEOUT_MS;
    for (struct frame frame;;) {
        TRY(guest_request_await(request, &frame));
        if (frame.type == FRAME_DONE)
            return 0;
        TRY(report_change(&frame, report, context, request->err));
    }
}

int dayfly_watch(dayfly_sandbox *sandbox, const char *path, uint64_t flags,
                 dayfly_change_fn *report, void *context)
{
    REQUEST(request, sandbox, FEATURE);

    TRY(api_check_flags(flags, DAYFLY_WATCH_RECURSIVE, request.err));
    if (guest_request_start(&request, flags ? FRAME_WATCH_TREE : FRAME_WATCH, path) < 0 ||
        receive_changes(&request, report, context) < 0)
        return guest_request_fail(&request);
    return 0;
}

static int receive_id(struct guest_request *request, enum frame_type type, const char *path,
                      int64_t *id)
{
    struct frame frame;

    TRY(guest_request_start(request, type, path));
    request->channel.timeout_ms = AGENT_LONG_TIMEOUT_MS;
    TRY(channel_expect(&request->channel, FRAME_DATA, &frame, request->err));
    TRY(frame_take(&frame, id, sizeof *id, request->err));
    return *id > 0 ? 0 : frame_refuse(&frame, request->err);
}

int64_t dayfly_watcher_open(dayfly_sandbox *sandbox, const char *path, uint64_t flags)
{
    REQUEST(request, sandbox, FEATURE);
    enum frame_type type = flags ? FRAME_WATCHER_OPEN_TREE : FRAME_WATCHER_OPEN;
    int64_t id = -1;

    TRY(api_check_flags(flags, DAYFLY_WATCH_RECURSIVE, request.err));
    TRY(guest_request_finish(&request, receive_id(&request, type, path, &id)));
    return id;
}

int dayfly_watcher_read(dayfly_sandbox *sandbox, int64_t id, dayfly_change_fn *report,
                        void *context)
{
    REQUEST(request, sandbox, FEATURE);

    if (guest_request_send(&request, FRAME_WATCHER_READ, &id, sizeof id) < 0)
        return guest_request_fail(&request);
    request.channel.deadline = deadline_in_ms(AGENT_LONG_TIMEOUT_MS);
    return receive_changes(&request, report, context) < 0 ? guest_request_fail(&request) : 0;
}

int dayfly_watcher_close(dayfly_sandbox *sandbox, int64_t id)
{
    REQUEST(request, sandbox, FEATURE);

    return guest_request_finish(&request,
                                guest_request_send(&request, FRAME_WATCHER_CLOSE, &id, sizeof id));
}

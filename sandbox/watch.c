/* Watching a guest's directory. */
#include "sandbox/guest_request.h"

static int report_change(struct frame *frame, dayfly_change_fn *report, void *context,
                         struct error *err)
{
    static const char *const kinds[] = {
        [CHANGE_STARTED] = "started",   [CHANGE_CREATED] = "created",
        [CHANGE_MODIFIED] = "modified", [CHANGE_REMOVED] = "removed",
        [CHANGE_OVERFLOW] = "overflow",
    };
    struct change change;

    if (frame->type != FRAME_CHANGE)
        return frame_refuse(frame, err);
    TRY(frame_take(frame, &change, sizeof change, err));
    if (change.kind >= ARRAY_LEN(kinds))
        return frame_refuse(frame, err);

    struct dayfly_change public = {kinds[change.kind], frame_text(frame, PATH_MAX - 1, err),
                                   change.is_directory != 0};
    return public.path ? api_check_callback(report(context, &public), err) : -1;
}

static int receive_changes(struct guest_request *request, enum frame_type type, const char *path,
                           dayfly_change_fn *report, void *context)
{
    TRY(guest_request_start(request, type, path));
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
    REQUEST(request, sandbox, "watching a directory");

    TRY(api_check_flags(flags, DAYFLY_WATCH_RECURSIVE, request.err));
    if (receive_changes(&request, flags ? FRAME_WATCH_TREE : FRAME_WATCH, path, report, context) <
        0)
        return guest_request_fail(&request);
    return 0;
}

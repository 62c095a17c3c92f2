/* Describing a guest's files. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "guest/strings.h"
#include "guest/tree.h"
#include "sandbox/file_request.h"

#define LISTING_MAX (UINT64_C(1) << 20)

/* What FRAME_DETAILS has said of the entry that follows it. */
struct entry_details {
    struct details ids;
    char owner[LOGIN_NAME_MAX], target[PATH_MAX];
};

/* Starts the request with details, and receives the first frame. The agent of an old snapshot gets
 * the plain request instead. */
static int ask(struct file_request *request, enum frame_type detailed, enum frame_type plain,
               const char *path, struct frame *first)
{
    TRY(file_request_start(request, detailed, path));
    if (channel_receive(&request->channel, first, request->err) == 0)
        return 0;
    if (request->err->code != ENOTSUP)
        return -1;
    channel_close(&request->channel);
    TRY(file_request_start(request, plain, path));
    return channel_receive(&request->channel, first, request->err);
}

static int read_details(struct entry_details *details, struct frame *frame, struct error *err)
{
    struct strings strings;

    TRY(frame_take(frame, &details->ids, sizeof details->ids, err));
    TRY(strings_open(&strings, frame, err));

    const char *owner = strings_next(&strings), *target = strings_next(&strings);
    if (!target || !text_copy(details->owner, sizeof details->owner, owner) ||
        !text_copy(details->target, sizeof details->target, target))
        return error_set(err, EPROTO, "an entry's details are cut short or too long");
    return 0;
}

static int report_entry(struct file_request *request, struct frame *frame, dayfly_entry_fn *report,
                        void *context)
{
    bool is_detailed = frame->type == FRAME_DETAILS;
    struct entry_details details = {0};
    struct entry entry;

    TRY(is_detailed ? read_details(&details, frame, request->err) : 0);
    TRY(is_detailed ? channel_receive(&request->channel, frame, request->err) : 0);

    const char *name = entry_read(frame, &entry, request->err);
    if (!name)
        return -1;

    struct dayfly_entry public = {
        name,
        entry.size,
        entry.modified_ns,
        entry.mode,
        .owner = is_detailed ? details.owner : NULL,
        .uid = details.ids.uid,
        .gid = details.ids.gid,
        .link_target = is_detailed && S_ISLNK(entry.mode) ? details.target : NULL,
    };
    return api_check_callback(report(context, &public), request->err);
}

int dayfly_stat(dayfly_sandbox *sandbox, const char *path, dayfly_entry_fn *report, void *context)
{
    REQUEST(request, sandbox);
    struct frame frame;

    if (ask(&request, FRAME_STAT_DETAILED, FRAME_STAT, path, &frame) < 0)
        return file_request_finish(&request, -1);
    return file_request_finish(&request, report_entry(&request, &frame, report, context));
}

static int receive_listing(struct file_request *request, const char *path, dayfly_entry_fn *report,
                           void *context)
{
    struct frame frame;

    TRY(ask(request, FRAME_LIST_DETAILED, FRAME_LIST, path, &frame));
    for (uint64_t count = 0; frame.type != FRAME_DONE; count++) {
        if (count == LISTING_MAX)
            return error_set(request->err, EFBIG, "%s has more than %" PRIu64 " entries", path,
                             count);
        TRY(report_entry(request, &frame, report, context));
        TRY(channel_receive(&request->channel, &frame, request->err));
    }
    return 0;
}

int dayfly_list_directory(dayfly_sandbox *sandbox, const char *path, dayfly_entry_fn *report,
                          void *context)
{
    REQUEST(request, sandbox);

    if (receive_listing(&request, path, report, context) < 0)
        return agent_explain(sandbox, request.err);
    return 0;
}

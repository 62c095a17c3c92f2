/* Describing a guest's files. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "guest/strings.h"
#include "guest/tree.h"
#include "sandbox/guest_request.h"

#define LISTING_MAX (UINT64_C(1) << 20)

/* What FRAME_DETAILS has said of the entry that follows it. */
struct entry_details {
    struct details ids;
    const char *owner, *target, *group, *link_end, *attributes[ATTRIBUTES_MAX + 1];
    char *text; /* holds them all, since the next frame overwrites this one */
};

static void details_free(struct entry_details *details)
{
    free(details->text);
}

/* Starts the request with details, and receives the first frame. The agent of an old snapshot gets
 * the plain request instead. */
static int ask(struct guest_request *request, enum frame_type detailed, enum frame_type plain,
               const char *path, struct frame *first)
{
    TRY(guest_request_start(request, detailed, path));
    if (channel_receive(&request->channel, first, request->err) == 0)
        return 0;
    if (request->err->code != ENOTSUP)
        return -1;
    channel_close(&request->channel);
    TRY(guest_request_start(request, plain, path));
    return channel_receive(&request->channel, first, request->err);
}

static int read_details(struct entry_details *details, struct frame *frame, struct error *err)
{
    struct strings strings;

    TRY(frame_take(frame, &details->ids, sizeof details->ids, err));
    if (!(details->text = malloc(frame->size + 1)))
        return error_errno(err, "cannot read an entry's details");
    frame->data = memcpy(details->text, frame->data, frame->size + 1);
    TRY(strings_open(&strings, frame, err));
    details->owner = strings_next(&strings);
    details->target = strings_next(&strings);
    details->group = strings_next(&strings);
    details->link_end = strings_next(&strings);
    for (size_t i = 0; i < ATTRIBUTES_MAX; i++) {
        if ((details->attributes[i] = strings_next(&strings)) &&
            !strchr(details->attributes[i], '='))
            return error_set(err, EPROTO, "an entry's attribute has no value");
    }
    if (!details->target || strlen(details->owner) >= LOGIN_NAME_MAX ||
        strlen(details->target) >= PATH_MAX)
        return error_set(err, EPROTO, "an entry's details are cut short or too long");
    return 0;
}

/* In a recursive listing, `folder` is the path of the open directory, which is empty or ends in a
 * slash. It goes before the entry's name, and a directory's entry extends it. */
static int report_entry(struct guest_request *request, struct frame *frame, char folder[PATH_MAX],
                        dayfly_entry_fn *report, void *context)
{
    char path[PATH_MAX - 1];
    bool is_detailed = frame->type == FRAME_DETAILS;
    AUTO(details_free) struct entry_details details = {0};
    struct entry entry;

    TRY(is_detailed ? read_details(&details, frame, request->err) : 0);
    TRY(is_detailed ? channel_receive(&request->channel, frame, request->err) : 0);

    const char *name = entry_read(frame, &entry, request->err);
    if (!name)
        return -1;
    if (!text_format(path, sizeof path, "%s%s", folder ?: "", name))
        return error_set(request->err, ENAMETOOLONG, "a path is too long: %.200s", path);
    if (folder && S_ISDIR(entry.mode))
        text_format(folder, PATH_MAX, "%s/", path);

    struct dayfly_entry public = {
        path,
        entry.size,
        entry.modified_ns,
        entry.mode,
        .owner = details.owner,
        .uid = details.ids.uid,
        .gid = details.ids.gid,
        .link_target = S_ISLNK(entry.mode) ? details.target : NULL,
        .group = details.group,
        .link_end = details.link_end && details.link_end[0] ? details.link_end : NULL,
        .attributes = details.attributes,
    };
    return api_check_callback(report(context, &public), request->err);
}

int dayfly_stat(dayfly_sandbox *sandbox, const char *path, dayfly_entry_fn *report, void *context)
{
    REQUEST(request, sandbox);
    struct frame frame;

    if (ask(&request, FRAME_STAT_DETAILED, FRAME_STAT, path, &frame) < 0)
        return guest_request_finish(&request, -1);
    return guest_request_finish(&request, report_entry(&request, &frame, NULL, report, context));
}

static int note_nothing(void *context, const struct dayfly_entry *entry)
{
    (void)context, (void)entry;
    return 0;
}

/* ENOENT can also mean that the sandbox is missing, and then no request has reached its guest. */
int dayfly_exists(dayfly_sandbox *sandbox, const char *path)
{
    uint64_t requests = sandbox->guest_requests;

    if (dayfly_stat(sandbox, path, note_nothing, NULL) == 0)
        return 1;

    int code = last_error()->code;
    return (code == ENOENT || code == ENOTDIR) && sandbox->guest_requests != requests ? 0 : -1;
}

/* Reports the entries from `frame` on, until the agent's FRAME_DONE. If `folder` is given, a
 * FRAME_END closes each directory. */
static int receive_entries(struct guest_request *request, const char *path, struct frame *frame,
                           char folder[PATH_MAX], dayfly_entry_fn *report, void *context)
{
    for (uint64_t count = 0; frame->type != FRAME_DONE;) {
        if (frame->type == FRAME_END && folder && folder[0]) {
            *strrchr(folder, '/') = '\0';
            *(strrchr(folder, '/') ? strrchr(folder, '/') + 1 : folder) = '\0';
        } else if (count++ < LISTING_MAX) {
            TRY(report_entry(request, frame, folder, report, context));
        } else {
            return error_set(request->err, EFBIG, "%s has more than %" PRIu64 " entries", path,
                             LISTING_MAX);
        }
        TRY(channel_receive(&request->channel, frame, request->err));
    }
    return 0;
}

int dayfly_list_directory(dayfly_sandbox *sandbox, const char *path, dayfly_entry_fn *report,
                          void *context)
{
    REQUEST(request, sandbox);
    struct frame frame;

    if (ask(&request, FRAME_LIST_DETAILED, FRAME_LIST, path, &frame) < 0 ||
        receive_entries(&request, path, &frame, NULL, report, context) < 0)
        return guest_request_fail(&request);
    return 0;
}

int dayfly_list_tree(dayfly_sandbox *sandbox, const char *path, dayfly_entry_fn *report,
                     void *context)
{
    REQUEST(request, sandbox, "a recursive listing");
    char folder[PATH_MAX] = "";
    struct frame frame;

    if (guest_request_start(&request, FRAME_LIST_TREE, path) < 0 ||
        channel_receive(&request.channel, &frame, request.err) < 0 ||
        receive_entries(&request, path, &frame, folder, report, context) < 0)
        return guest_request_fail(&request);
    return 0;
}

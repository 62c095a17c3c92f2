/* A three-way merge of whole files. Both sides are compared with the state that the source started
 * from. "Theirs" are the source's changes, and "ours" are those of the sandbox that gets them. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "sandbox/bulk.h"
#include "sandbox/changes/comparison.h"
#include "sandbox/changes/held.h"

struct merge {
    dayfly_sandbox *from, *to;
    struct comparison theirs, ours;
    dayfly_difference_fn *report;
    void *context;
    size_t conflicts;
};

static void merge_free(struct merge *merge)
{
    comparison_free(&merge->theirs);
    comparison_free(&merge->ours);
}

static bool removes_directory(const struct difference *difference)
{
    return S_ISDIR(difference->before.facts.mode) && !S_ISDIR(difference->after.facts.mode);
}

/* True if the path needs a directory that the other side has removed or replaced. A directory goes
 * with all that is below it, so the nearest one that existed decides. */
static bool lost_parent(const struct difference *difference, const struct comparison *other)
{
    char parent[PATH_MAX];

    text_copy(parent, sizeof parent, difference->path);
    for (char *slash; difference->after.facts.mode && (slash = strrchr(parent, '/')) != parent;) {
        *slash = '\0';

        const struct difference *above = comparison_find(other, parent);
        if (above && removes_directory(above))
            return true;
    }
    return false;
}

static int note_conflict(struct merge *merge, const struct difference *difference)
{
    merge->conflicts++;
    return merge->report ? comparison_report(difference, merge->report, merge->context) : 0;
}

static const struct difference *find_change(const struct comparison *comparison, const char *path)
{
    const struct difference *found = comparison_find(comparison, path);

    return found && found->is_change ? found : NULL;
}

/* A change that both sides have made is struck from theirs. */
static int check_theirs(struct merge *merge, struct difference *theirs)
{
    const struct difference *ours = find_change(&merge->ours, theirs->path);

    if (!ours)
        return lost_parent(theirs, &merge->ours) ? note_conflict(merge, theirs) : 0;

    int are_equal =
        comparison_are_equal(theirs->path, merge->from, &theirs->after, merge->to, &ours->after);
    TRY(are_equal);
    theirs->is_change = !are_equal;
    return are_equal ? 0 : note_conflict(merge, theirs);
}

static int find_conflicts(struct merge *merge)
{
    for (size_t i = 0; i < merge->theirs.count; i++)
        TRY(merge->theirs.each[i]->is_change ? check_theirs(merge, merge->theirs.each[i]) : 0);
    for (size_t i = 0; i < merge->ours.count; i++) {
        const struct difference *ours = merge->ours.each[i];

        if (ours->is_change && !find_change(&merge->theirs, ours->path) &&
            lost_parent(ours, &merge->theirs))
            TRY(note_conflict(merge, ours));
    }
    if (merge->conflicts == 0)
        return 0;
    return error_set(last_error(), EEXIST,
                     "both sandboxes have changed %zu file%s differently, so nothing was merged",
                     merge->conflicts, merge->conflicts == 1 ? "" : "s");
}

struct transfer {
    struct guest_request source, target;
    json_t *steps_by_inode; /* the step that has made each regular file */
    uint64_t count;
};

static void transfer_free(struct transfer *transfer)
{
    guest_request_close(&transfer->source);
    guest_request_close(&transfer->target);
    json_decref(transfer->steps_by_inode);
}

static int pass_extent(void *context, uint64_t offset, const void *data, size_t size)
{
    struct guest_request *target = context;

    return channel_send(&target->channel, FRAME_EXTENT, &offset, sizeof offset, data, size,
                        target->err);
}

/* Returns the earlier step that has made the same file under another name, or 0. */
static uint64_t find_link(struct transfer *transfer, const struct file_facts *facts)
{
    char inode[24];

    text_format(inode, sizeof inode, "%" PRIx64, facts->inode);

    uint64_t earlier = (uint64_t)json_get_integer(transfer->steps_by_inode, inode);
    if (!earlier)
        json_set_number(transfer->steps_by_inode, inode, transfer->count);
    return earlier;
}

static int send_step(struct transfer *transfer, const struct difference *theirs,
                     const struct difference *ours)
{
    struct step step = {ours ? ours->after.facts : theirs->before.facts, theirs->after.facts};
    struct guest_request *source = &transfer->source, *target = &transfer->target;
    char strings[2 * PATH_MAX];
    const char *end = stpcpy(stpcpy(strings, theirs->path) + 1, theirs->after.target) + 1;

    transfer->count++;
    step.same_as = S_ISREG(step.after.mode) ? find_link(transfer, &step.after) : 0;
    TRY(channel_send(&target->channel, FRAME_STEP, &step, sizeof step, strings,
                     (size_t)(end - strings), target->err));
    if (!S_ISREG(step.after.mode) || step.same_as || step.after.size == 0)
        return 0;
    TRY(channel_send(&source->channel, FRAME_GET_FROM_DISK, theirs->path, strlen(theirs->path),
                     NULL, 0, source->err));
    return bulk_take_extents(source, step.after.size, pass_extent, target);
}

static int send_steps(const struct merge *merge, struct transfer *transfer)
{
    struct guest_request *target = &transfer->target;
    struct frame frame;

    TRY(agent_connect(merge->from, &transfer->source.channel, FULL_DISK_IGNORE, target->err));
    TRY(guest_request_send(target, FRAME_APPLY, NULL, 0));
    TRY(channel_expect(&target->channel, FRAME_DONE, &frame, target->err));
    for (size_t i = 0; i < merge->theirs.count; i++) {
        const struct difference *theirs = merge->theirs.each[i];

        if (theirs->is_change)
            TRY(send_step(transfer, theirs, comparison_find(&merge->ours, theirs->path)));
    }
    return channel_send_empty(&target->channel, FRAME_END, target->err);
}

static int64_t apply(const struct merge *merge)
{
    struct error *err = last_error();
    AUTO(transfer_free)
    struct transfer transfer = {
        {merge->from, CHANNEL_INIT, err}, {merge->to, CHANNEL_INIT, err}, json_object()};
    struct frame frame;

    if (send_steps(merge, &transfer) < 0)
        return guest_request_finish(&transfer.target, -1);
    if (guest_request_await(&transfer.target, &frame) < 0)
        return guest_request_fail(&transfer.target);
    return frame.type == FRAME_DONE ? (int64_t)transfer.count : frame_refuse(&frame, err);
}

int64_t dayfly_merge(dayfly_sandbox *to, dayfly_snapshot *since, dayfly_snapshot *from,
                     const char *path, dayfly_difference_fn *on_conflict, void *context)
{
    struct error *err = last_error();
    AUTO_LAUNCHED *base = held_start(since, err);
    AUTO_LAUNCHED *source = base ? held_start(from, err) : NULL;
    AUTO(merge_free) struct merge merge = {source, to, .report = on_conflict, context};
    char top[PATH_MAX];

    if (!source)
        return -1;
    /* The source may be hostile, and must not choose where its changes go. */
    TRY(comparison_make_of_path(&merge.theirs, base, source, to, path, top));
    TRY(comparison_make(&merge.ours, base, to, top));
    launch_abandon(&base);
    TRY(find_conflicts(&merge));
    return apply(&merge);
}

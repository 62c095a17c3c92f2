#include "guest/agent/apply.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/queue.h>

#include "base/folder.h"
#include "base/io.h"
#include "base/text.h"
#include "guest/agent/disk.h"
#include "guest/agent/heartbeat.h"
#include "guest/agent/hosts.h"
#include "guest/agent/survey.h"
#include "guest/strings.h"

#define STAGE_PREFIX ".dayfly-merge-"

struct staged_name {
    char text[24];
};

struct pending {
    TAILQ_ENTRY(pending) link;
    struct step step;
    struct staged_name staged;
    char path[];
};

struct merge {
    struct heartbeat heartbeat;
    int disk, stage;
    int file; /* the staged file that extents go to, or -1 */
    char stage_name[64];
    uint64_t count;
    TAILQ_HEAD(pending_list, pending) steps;
};

static void merge_close(struct merge *merge)
{
    for (struct pending *one, *next = TAILQ_FIRST(&merge->steps); (one = next); free(one))
        next = TAILQ_NEXT(one, link);
    fd_close(&merge->file);
    if (merge->stage >= 0)
        folder_remove(merge->disk, merge->stage_name, &(struct error){0});
    fd_close(&merge->stage);
    fd_close(&merge->disk);
}

static struct staged_name staged_name(uint64_t number)
{
    struct staged_name name;

    text_format(name.text, sizeof name.text, "%" PRIu64, number);
    return name;
}

/* A change of owner clears the set-id bits, so it comes first. */
static int set_attributes(int folder, const char *name, const struct file_facts *facts)
{
    TRY(fchownat(folder, name, facts->uid, facts->gid, AT_SYMLINK_NOFOLLOW));
    return S_ISLNK(facts->mode) ? 0 : fchmodat(folder, name, facts->mode & ALLPERMS, 0);
}

/* Returns -1 with errno set on failure. */
static int make_staged(struct merge *merge, const struct pending *pending, const char *target)
{
    const struct file_facts *facts = &pending->step.after;
    const char *name = pending->staged.text;

    if (pending->step.same_as)
        return linkat(merge->stage, staged_name(pending->step.same_as).text, merge->stage, name, 0);
    if (S_ISREG(facts->mode)) {
        TRY(merge->file = openat(merge->stage, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
        TRY(ftruncate(merge->file, (off_t)facts->size));
    } else {
        TRY(S_ISDIR(facts->mode)   ? mkdirat(merge->stage, name, 0700)
            : S_ISLNK(facts->mode) ? symlinkat(target, merge->stage, name)
                                   : mknodat(merge->stage, name, facts->mode, facts->size));
    }
    return set_attributes(merge->stage, name, facts);
}

static int take_step(struct merge *merge, struct frame *frame, struct error *err)
{
    struct strings strings;
    struct step step;

    TRY(frame_take(frame, &step, sizeof step, err));
    TRY(strings_open(&strings, frame, err));

    const char *path = strings_next(&strings), *target = strings_next(&strings);
    if (!target || path[0] != '/' || strlen(path) >= PATH_MAX)
        return error_set(err, EPROTO, "a step has no path");

    struct pending *pending = malloc(sizeof *pending + strlen(path) + 1);
    if (!pending)
        return error_set(err, ENOMEM, "out of memory");
    *pending = (struct pending){.step = step, staged_name(++merge->count)};
    stpcpy(pending->path, path);
    TAILQ_INSERT_TAIL(&merge->steps, pending, link);
    fd_close(&merge->file);
    if (step.after.mode && make_staged(merge, pending, target) < 0)
        return error_errno(err, "cannot make %s", path);
    return 0;
}

static int take_extent(struct merge *merge, struct frame *frame, struct error *err)
{
    uint64_t offset;

    TRY(frame_take(frame, &offset, sizeof offset, err));
    if (merge->file < 0)
        return frame_refuse(frame, err);
    if (io_pwrite(merge->file, frame->data, frame->size, offset) < 0)
        return error_errno(err, "cannot write %s", TAILQ_LAST(&merge->steps, pending_list)->path);
    return 0;
}

static int receive_steps(struct merge *merge, struct error *err)
{
    for (struct frame frame;;) {
        TRY(channel_receive(merge->heartbeat.channel, &frame, err));
        if (frame.type == FRAME_END)
            return 0;
        TRY(frame.type == FRAME_STEP     ? take_step(merge, &frame, err)
            : frame.type == FRAME_EXTENT ? take_extent(merge, &frame, err)
                                         : frame_refuse(&frame, err));
    }
}

static bool keeps_directory(const struct step *step)
{
    return S_ISDIR(step->before.mode) && S_ISDIR(step->after.mode);
}

/* The stage changes the ctime of the top directory, and any process that of a directory it uses. */
static int check_unchanged(const struct merge *merge, const struct pending *pending,
                           struct error *err)
{
    const struct file_facts *expected = &pending->step.before;
    struct file_facts found = {0};
    const char *name;
    AUTO_CLOSE int parent = disk_open_parent(merge->disk, pending->path, &name);
    struct stat info;

    /* No earlier step can put a directory above the first one. */
    if (parent < 0 && errno != ENOENT && pending == TAILQ_FIRST(&merge->steps))
        return error_errno(err, "nothing was merged: cannot reach %s", pending->path);
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) == 0)
        found = survey_describe(&info);
    if (found.inode == expected->inode && found.mode == expected->mode &&
        (found.changed_ns == expected->changed_ns || keeps_directory(&pending->step)))
        return 0;
    return error_set(err, EBUSY, "%s changed during the merge, so nothing was merged",
                     pending->path);
}

/* A rename replaces a file, but a directory cannot replace a file, nor a file a directory. */
static int clear_place(const struct merge *merge, const struct pending *pending)
{
    uint32_t before = pending->step.before.mode, after = pending->step.after.mode;
    const char *name;

    if (!before || (after && S_ISDIR(before) == S_ISDIR(after)))
        return 0;

    AUTO_CLOSE int parent = disk_open_parent(merge->disk, pending->path, &name);
    return unlinkat(parent, name, S_ISDIR(before) ? AT_REMOVEDIR : 0);
}

/* The directories above the merged path may be missing. */
static int put_in_place(const struct merge *merge, const struct pending *pending)
{
    const char *name;

    if (!pending->step.after.mode)
        return 0;

    AUTO_CLOSE int parent = disk_open_parent(merge->disk, pending->path, &name);
    if (parent < 0 && errno == ENOENT) {
        AUTO_FREE char *above = strndup(pending->path + 1, (size_t)(name - pending->path) - 1);

        parent = above ? folder_make(merge->disk, above, 0755, &(struct error){0}) : -1;
    }
    TRY(parent);
    if (keeps_directory(&pending->step))
        return set_attributes(parent, name, &pending->step.after);
    return renameat2(merge->stage, pending->staged.text, parent, name,
                     pending->step.before.mode ? 0 : RENAME_NOREPLACE);
}

/* A host that has gone must not stop the merge halfway, so a failed heartbeat is ignored. */
static int check_progress(struct merge *merge, const struct pending *pending, int result,
                          struct error *err)
{
    if (result < 0)
        return error_errno(err, "the merge is incomplete: cannot change %s", pending->path);
    heartbeat_await(&merge->heartbeat, -1, 0, err);
    return 0;
}

static int commit(struct merge *merge, struct error *err)
{
    const struct pending *pending;

    TAILQ_FOREACH (pending, &merge->steps, link) {
        TRY(check_unchanged(merge, pending, err));
        TRY(heartbeat_await(&merge->heartbeat, -1, 0, err));
    }
    for (pending = TAILQ_LAST(&merge->steps, pending_list); pending;
         pending = TAILQ_PREV(pending, pending_list, link))
        TRY(check_progress(merge, pending, clear_place(merge, pending), err));
    TAILQ_FOREACH (pending, &merge->steps, link) {
        TRY(check_progress(merge, pending, put_in_place(merge, pending), err));
        if (strcmp(pending->path, HOSTS) == 0 && S_ISREG(pending->step.after.mode))
            hosts_follow_name();
    }
    return 0;
}

int apply_changes(struct channel *channel, struct frame *request, struct error *err)
{
    AUTO(merge_close)
    struct merge merge = {heartbeat_start(channel), disk_open(err), -1, -1,
                          .steps = TAILQ_HEAD_INITIALIZER(merge.steps)};
    uint64_t random;

    (void)request;
    TRY(merge.disk);
    if (io_random(&random, sizeof random) < 0)
        return error_errno(err, "cannot name a directory");
    text_format(merge.stage_name, sizeof merge.stage_name, STAGE_PREFIX "%016" PRIx64, random);
    TRY(merge.stage = folder_make(merge.disk, merge.stage_name, 0700, err));
    TRY(channel_send_empty(channel, FRAME_DONE, err));
    TRY(receive_steps(&merge, err));

    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&turn);

    int result = commit(&merge, err);
    pthread_mutex_unlock(&turn);
    return result;
}

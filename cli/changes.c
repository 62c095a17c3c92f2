/* The verbs that compare, combine and replace the states of sandboxes. */
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/utf8.h"
#include "cli/attach.h"

#define EXIT_CONFLICT 1
#define AUTO_SNAPSHOT AUTO(snapshot_handle_close) dayfly_snapshot

static const char *snapshot_name, *checkpoint, *other_id;
static bool wants_patch;

static void snapshot_handle_close(dayfly_snapshot **snapshot)
{
    dayfly_snapshot_close(*snapshot);
}

static const struct flag since_flags[] = {
    {"since", FLAG_TEXT, &snapshot_name, "NAME", "count the changes since that snapshot"},
    {"checkpoint", FLAG_TEXT, &checkpoint, "POINT",
     "or since that checkpoint of the changed sandbox"},
    FLAGS_OF(json_flags),
    {0},
};

static int check_since(void)
{
    return snapshot_name && checkpoint ? verb_refuse("give --since or --checkpoint, not both") : 0;
}

/* Opens the state that the flags name, or else the sandbox's origin. */
static dayfly_snapshot *open_state(dayfly_sandbox *sandbox)
{
    if (!sandbox)
        return NULL;
    return snapshot_name ? dayfly_snapshot_open(snapshot_name, NULL)
           : checkpoint  ? dayfly_checkpoint_open(sandbox, checkpoint)
                         : dayfly_snapshot_origin(sandbox);
}

static json_t *describe_version(const struct dayfly_file_version *version)
{
    if (!version)
        return json_null();
    return json_pack("{ss so sI sI sI so*}", "type", file_type_name(version->mode), "mode",
                     json_sprintf("%04o", version->mode & ALLPERMS), "size",
                     (json_int_t)version->size, "uid", (json_int_t)version->uid, "gid",
                     (json_int_t)version->gid, "link_target",
                     version->link_target ? utf8_escape(version->link_target) : NULL);
}

static int print_difference(void *context, const struct dayfly_difference *difference)
{
    const char *status = !difference->before ? "A" : difference->after ? "M" : "D";
    AUTO_FREE char *path = text_quote(difference->path, "");

    (void)context;
    if (wants_json)
        return listing_add_json(json_pack(
            "{ss so so so}", "status", status, "path", utf8_escape(difference->path), "before",
            describe_version(difference->before), "after", describe_version(difference->after)));
    return !path || listing_add_row("%s %s\n", status, path);
}

static int diff(char **operands)
{
    TRY(check_since());
    if (wants_patch && wants_json)
        return verb_refuse("give --patch or --json, not both");

    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);
    AUTO_SNAPSHOT *since = open_state(sandbox);
    if (!since)
        return -1;
    if (!wants_patch)
        return listing_end(dayfly_diff(sandbox, since, operands[1], print_difference, NULL));
    attach_open_streams(false);

    int result = dayfly_diff_patch(sandbox, since, operands[1], attach_stdout, NULL);
    return attach_close_streams(result) < 0 ? EXIT_DAYFLY : EXIT_SUCCESS;
}

const struct verb verb_diff = {
    "diff",
    "ID [PATH]",
    diff,
    "List the files that a sandbox has added, modified or deleted",
    "dayfly diff --patch \"$id\" repo >work.patch",
    "It compares the sandbox's disk with what it was when the sandbox was forked or created.\n"
    "The names in a patch start at PATH.",
    (const struct flag[]){
        {"patch", FLAG_SWITCH, &wants_patch, NULL, "print a patch of the text files"},
        FLAGS_OF(since_flags),
        {0},
    },
};

static int print_conflict(void *count, const struct dayfly_difference *difference)
{
    AUTO_FREE char *path = text_quote(difference->path, "");

    ++*(size_t *)count;
    if (wants_json)
        return listing_add_json(utf8_escape(difference->path));
    return !path || listing_add_row("C %s\n", path);
}

static int merge(char **operands)
{
    TRY(check_since());

    AUTO_HANDLE *from = dayfly_open_for_use(operands[0]);
    AUTO_HANDLE *to = from ? dayfly_open_for_use(operands[1]) : NULL;
    AUTO_SNAPSHOT *since = to ? open_state(from) : NULL;
    AUTO_SNAPSHOT *now = since ? dayfly_snapshot_capture(from) : NULL;
    size_t conflicts = 0;

    if (!now)
        return -1;
    if (dayfly_merge(to, since, now, operands[2], print_conflict, &conflicts) >= 0)
        return listing_end(0);
    if (conflicts == 0 || dayfly_error_code() != EEXIST)
        return -1;
    listing_end(0);
    fflush(stdout);
    log_error("%s", dayfly_error_message());
    return EXIT_CONFLICT;
}

const struct verb verb_merge = {
    "merge",
    "FROM TO [PATH]",
    merge,
    "Make one sandbox's changes to its files in another",
    "dayfly merge \"$winner\" \"$id\" /workspace",
    "The changes are those that \"dayfly diff FROM PATH\" lists. If TO has changed any of the "
    "same\n"
    "files differently, it lists them all, changes nothing, and exits with 1.",
    since_flags,
};

static int restore(char **operands)
{
    if (!!snapshot_name + !!checkpoint + !!other_id != 1)
        return verb_refuse("give one of --from, --from-sandbox and --checkpoint");

    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);
    AUTO_HANDLE *other = sandbox && other_id ? dayfly_open_for_use(other_id) : NULL;
    AUTO_SNAPSHOT *state = !other_id ? open_state(sandbox)
                           : other   ? dayfly_snapshot_capture(other)
                                     : NULL;
    return state ? dayfly_restore(sandbox, state) : -1;
}

const struct verb verb_restore = {
    "restore",
    "ID",
    restore,
    "Give a sandbox another state, under its own id",
    "dayfly restore \"$id\" --from-sandbox \"$winner\"",
    "It gets that state's processes, memory and disk, and loses its own. Its labels, egress "
    "policy,\n"
    "TTL, ports and checkpoints stay.",
    (const struct flag[]){
        {"from", FLAG_TEXT, &snapshot_name, "NAME", "that of a snapshot"},
        {"from-sandbox", FLAG_TEXT, &other_id, "OTHER", "that of another sandbox, which runs on"},
        {"checkpoint", FLAG_TEXT, &checkpoint, "POINT", "that of one of its checkpoints"},
        {0},
    },
};

/* The verbs that move snapshots and templates between hosts, and the one that prunes a store. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "cli/cli.h"

static struct dayfly_transfer_options options = {sizeof options, .progress = verb_print_progress};
static struct dayfly_transfer_result result = DAYFLY_OPTIONS(dayfly_transfer_result);
static const char *new_name;

/* Reports the result of a transfer, unless `outcome` is a failure. Without --json, it prints
 * `answer`, if that is not NULL, alone on stdout for a script to capture. */
static int conclude(int outcome, const char *answer)
{
    TRY(outcome);
    if (wants_json) {
        print_json(json_pack("{ss ss sI sI sI}", "url", result.url, "name", result.name,
                             "bytes_moved", (json_int_t)result.bytes_moved, "chunks_moved",
                             (json_int_t)result.chunks_moved, "chunks_skipped",
                             (json_int_t)result.chunks_skipped));
        return EXIT_SUCCESS;
    }
    log_info("moved %s in %" PRIu64 " chunks", brief_bytes(result.bytes_moved).text,
             result.chunks_moved);
    if (answer)
        puts(answer);
    return EXIT_SUCCESS;
}

static int refuse_terminal(int fd)
{
    if (isatty(fd))
        return error_set(last_error(), EINVAL,
                         "the stream is binary, so it needs a pipe or a file, not a terminal");
    return 0;
}

static const struct flag pull_flags[] = {
    {"name", FLAG_TEXT, &new_name, "NAME", "store it under this name"},
    {"key-file", FLAG_TEXT, &options.key_file, "FILE", "take only what is encrypted with this key"},
    FLAGS_OF(json_flags),
    {0},
};

static const struct flag snapshot_pull_flags[] = {
    FLAGS_OF(pull_flags),
    {"trust", FLAG_BIT, &options.flags, NULL, "keep its private addresses, its proxy and its owner",
     .number = DAYFLY_TRANSFER_TRUST},
    {0},
};

static const struct flag export_flags[] = {
    {"key-file", FLAG_TEXT, &options.key_file, "FILE",
     "encrypt it with this key of 64 hexadecimal digits"},
    {0},
};

static const struct flag push_flags[] = {
    {"repair", FLAG_BIT, &options.flags, NULL, "also send what the store seems to have",
     .number = DAYFLY_TRANSFER_REPAIR},
    FLAGS_OF(json_flags),
    FLAGS_OF(export_flags),
    {0},
};

#define ABOUT_URLS                                                                               \
    "URL is s3://BUCKET/FOLDER/NAME or file:///FOLDER/NAME. Only what the other side lacks is\n" \
    "moved, so a second try goes on where the first one stopped. S3 takes credentials where\n"   \
    "the AWS tools do, such as from AWS_ACCESS_KEY_ID or AWS_PROFILE, and AWS_ENDPOINT_URL."

#define ABOUT_PUSHES \
    "It replaces one of the same kind at URL. A URL that ends in '/' gets NAME added.\n"

static int push_snapshot(char **operands)
{
    return conclude(dayfly_snapshot_push(operands[0], operands[1], &options, &result), result.url);
}

const struct verb verb_snapshot_push = {
    "snapshot push",
    "NAME URL",
    push_snapshot,
    "Put a snapshot into a store, and print its URL",
    "dayfly snapshot push login s3://bucket/fleet/",
    ABOUT_PUSHES ABOUT_URLS,
    push_flags,
};

static int pull_snapshot(char **operands)
{
    return conclude(dayfly_snapshot_pull(operands[0], new_name, &options, &result), result.name);
}

const struct verb verb_snapshot_pull = {
    "snapshot pull",
    "URL",
    pull_snapshot,
    "Fetch a snapshot from a store, and print its name",
    "dayfly snapshot pull s3://bucket/fleet/login",
    ABOUT_URLS,
    snapshot_pull_flags,
};

static int export_snapshot(char **operands)
{
    TRY(refuse_terminal(STDOUT_FILENO));
    return conclude(dayfly_snapshot_export(operands[0], STDOUT_FILENO, &options, &result), NULL);
}

const struct verb verb_snapshot_export = {
    "snapshot export",
    "NAME",
    export_snapshot,
    "Write a whole snapshot to stdout",
    "dayfly snapshot export login | ssh other dayfly snapshot import",
    .flags = export_flags,
};

static int import_snapshot(char **operands)
{
    (void)operands;
    TRY(refuse_terminal(STDIN_FILENO));
    return conclude(dayfly_snapshot_import(STDIN_FILENO, new_name, &options, &result), result.name);
}

const struct verb verb_snapshot_import = {
    "snapshot import",
    "",
    import_snapshot,
    "Read an exported snapshot from stdin, and print its name",
    "dayfly snapshot import <login.dayfly",
    .flags = snapshot_pull_flags,
};

static int push_template(char **operands)
{
    return conclude(dayfly_template_push(operands[0], operands[1], &options, &result), result.url);
}

const struct verb verb_template_push = {
    "template push",
    "NAME URL",
    push_template,
    "Put a template into a store, and print its URL",
    "dayfly template push agent s3://bucket/fleet/",
    ABOUT_PUSHES ABOUT_URLS,
    push_flags,
};

static int pull_template(char **operands)
{
    return conclude(dayfly_template_pull(operands[0], new_name, &options, &result), result.name);
}

const struct verb verb_template_pull = {
    "template pull",
    "URL",
    pull_template,
    "Fetch a template from a store, and print its name",
    "dayfly template pull s3://bucket/fleet/agent",
    "It replaces a template of that name.\n" ABOUT_URLS,
    pull_flags,
};

static int export_template(char **operands)
{
    TRY(refuse_terminal(STDOUT_FILENO));
    return conclude(dayfly_template_export(operands[0], STDOUT_FILENO, &options, &result), NULL);
}

const struct verb verb_template_export = {
    "template export",
    "NAME",
    export_template,
    "Write a whole template to stdout",
    "dayfly template export agent | ssh other dayfly template import",
    .flags = export_flags,
};

static int import_template(char **operands)
{
    (void)operands;
    TRY(refuse_terminal(STDIN_FILENO));
    return conclude(dayfly_template_import(STDIN_FILENO, new_name, &options, &result), result.name);
}

const struct verb verb_template_import = {
    "template import",
    "",
    import_template,
    "Read an exported template from stdin, and print its name",
    "dayfly template import <agent.dayfly",
    "It replaces a template of that name.",
    pull_flags,
};

static int prune_store(char **operands)
{
    struct dayfly_prune_result pruned = DAYFLY_OPTIONS(dayfly_prune_result);

    TRY(dayfly_store_prune(operands[0], &options, &pruned));
    if (wants_json)
        print_json(json_pack("{sI sI sI}", "objects_removed", (json_int_t)pruned.objects_removed,
                             "bytes_removed", (json_int_t)pruned.bytes_removed, "objects_kept",
                             (json_int_t)pruned.objects_kept));
    else
        log_info("removed %s in %" PRIu64 " objects, and kept %" PRIu64,
                 brief_bytes(pruned.bytes_removed).text, pruned.objects_removed,
                 pruned.objects_kept);
    return EXIT_SUCCESS;
}

const struct verb verb_store_prune = {
    "store prune",
    "URL",
    prune_store,
    "Remove what no snapshot or template in a store uses",
    "dayfly store prune s3://bucket/fleet",
    "URL is s3://BUCKET/FOLDER or file:///FOLDER. It waits for running pushes, and they for it.\n"
    "It removes nothing if a manifest or an index cannot be read.",
    json_flags,
};

/* The verbs that move snapshots and templates between hosts, and the one that prunes a store. */
#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "cli/cli.h"

static struct dayfly_transfer_options options = {sizeof options, .progress = print_progress};
static struct dayfly_transfer_result result = DAYFLY_OPTIONS(dayfly_transfer_result);
static const char *new_name;
static bool repair, trusts, wants_json;

/* Prints `answer`, which may be NULL, for a script to take. */
static int conclude(int outcome, const char *answer)
{
    if (outcome < 0)
        return fail_with_library_error();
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

static const struct dayfly_transfer_options *chosen_options(void)
{
    options.flags = (repair ? DAYFLY_TRANSFER_REPAIR : 0) | (trusts ? DAYFLY_TRANSFER_TRUST : 0);
    return &options;
}

static bool refuses_terminal(int fd)
{
    if (isatty(fd))
        log_error("the stream is binary, so it needs a pipe or a file, not a terminal");
    return isatty(fd);
}

static const struct flag trust_flag[] = {
    {"trust", FLAG_SWITCH, &trusts, NULL, "keep its private addresses, its proxy and its owner"},
    {0},
};

static const struct flag pull_flags[] = {
    {"name", FLAG_TEXT, &new_name, "NAME", "store it under this name"},
    {"key-file", FLAG_TEXT, &options.key_file, "FILE", "take only what is encrypted with this key"},
    {"json", FLAG_SWITCH, &wants_json, NULL, "print JSON"},
    {0},
};

static const struct flag export_flags[] = {
    {"key-file", FLAG_TEXT, &options.key_file, "FILE",
     "encrypt it with this key of 64 hexadecimal digits"},
    {0},
};

static const struct flag push_flags[] = {
    {"repair", FLAG_SWITCH, &repair, NULL, "also send what the store seems to have"},
    {"json", FLAG_SWITCH, &wants_json, NULL, "print JSON"},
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
    return conclude(dayfly_snapshot_push(operands[0], operands[1], chosen_options(), &result),
                    result.url);
}

const struct verb verb_snapshot_push = {
    "snapshot push",
    "Put a snapshot into a store, and print its URL",
    "NAME URL",
    ABOUT_PUSHES ABOUT_URLS,
    "dayfly snapshot push login s3://bucket/fleet/",
    push_flags,
    .shared_flags = export_flags,
    .least = 2,
    .most = 2,
    .run = push_snapshot,
};

static int pull_snapshot(char **operands)
{
    return conclude(dayfly_snapshot_pull(operands[0], new_name, chosen_options(), &result),
                    result.name);
}

const struct verb verb_snapshot_pull = {
    "snapshot pull",
    "Fetch a snapshot from a store, and print its name",
    "URL",
    ABOUT_URLS,
    "dayfly snapshot pull s3://bucket/fleet/login",
    pull_flags,
    .shared_flags = trust_flag,
    .least = 1,
    .most = 1,
    .run = pull_snapshot,
};

static int export_snapshot(char **operands)
{
    return refuses_terminal(STDOUT_FILENO)
               ? EXIT_DAYFLY
               : conclude(dayfly_snapshot_export(operands[0], STDOUT_FILENO, &options, &result),
                          NULL);
}

const struct verb verb_snapshot_export = {
    "snapshot export",
    "Write a whole snapshot to stdout",
    "NAME",
    NULL,
    "dayfly snapshot export login | ssh other dayfly snapshot import",
    export_flags,
    .least = 1,
    .most = 1,
    .run = export_snapshot,
};

static int import_snapshot(char **operands)
{
    (void)operands;
    return refuses_terminal(STDIN_FILENO)
               ? EXIT_DAYFLY
               : conclude(dayfly_snapshot_import(STDIN_FILENO, new_name, chosen_options(), &result),
                          result.name);
}

const struct verb verb_snapshot_import = {
    "snapshot import",
    "Read an exported snapshot from stdin, and print its name",
    "",
    NULL,
    "dayfly snapshot import <login.dayfly",
    pull_flags,
    .shared_flags = trust_flag,
    .run = import_snapshot,
};

static int push_template(char **operands)
{
    return conclude(dayfly_template_push(operands[0], operands[1], chosen_options(), &result),
                    result.url);
}

const struct verb verb_template_push = {
    "template push",
    "Put a template into a store, and print its URL",
    "NAME URL",
    ABOUT_PUSHES ABOUT_URLS,
    "dayfly template push agent s3://bucket/fleet/",
    push_flags,
    .shared_flags = export_flags,
    .least = 2,
    .most = 2,
    .run = push_template,
};

static int pull_template(char **operands)
{
    return conclude(dayfly_template_pull(operands[0], new_name, &options, &result), result.name);
}

const struct verb verb_template_pull = {
    "template pull",
    "Fetch a template from a store, and print its name",
    "URL",
    "It replaces a template of that name.\n" ABOUT_URLS,
    "dayfly template pull s3://bucket/fleet/agent",
    pull_flags,
    .least = 1,
    .most = 1,
    .run = pull_template,
};

static int export_template(char **operands)
{
    return refuses_terminal(STDOUT_FILENO)
               ? EXIT_DAYFLY
               : conclude(dayfly_template_export(operands[0], STDOUT_FILENO, &options, &result),
                          NULL);
}

const struct verb verb_template_export = {
    "template export",
    "Write a whole template to stdout",
    "NAME",
    NULL,
    "dayfly template export agent | ssh other dayfly template import",
    export_flags,
    .least = 1,
    .most = 1,
    .run = export_template,
};

static int import_template(char **operands)
{
    (void)operands;
    return refuses_terminal(STDIN_FILENO)
               ? EXIT_DAYFLY
               : conclude(dayfly_template_import(STDIN_FILENO, new_name, &options, &result),
                          result.name);
}

const struct verb verb_template_import = {
    "template import",
    "Read an exported template from stdin, and print its name",
    "",
    "It replaces a template of that name.",
    "dayfly template import <agent.dayfly",
    pull_flags,
    .run = import_template,
};

static int prune_store(char **operands)
{
    struct dayfly_prune_result pruned = DAYFLY_OPTIONS(dayfly_prune_result);

    if (dayfly_store_prune(operands[0], &options, &pruned) < 0)
        return fail_with_library_error();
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

static const struct flag prune_flags[] = {
    {"json", FLAG_SWITCH, &wants_json, NULL, "print JSON"},
    {0},
};

const struct verb verb_store_prune = {
    "store prune",
    "Remove what no snapshot or template in a store uses",
    "URL",
    "URL is s3://BUCKET/FOLDER or file:///FOLDER. It waits for running pushes, and they for it.\n"
    "It removes nothing if a manifest or an index cannot be read.",
    "dayfly store prune s3://bucket/fleet",
    prune_flags,
    .least = 1,
    .most = 1,
    .run = prune_store,
};

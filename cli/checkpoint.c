#include <stdio.h>

#include "cli/cli.h"

static int create(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);
    struct dayfly_checkpoint made;

    if (!sandbox || dayfly_checkpoint_create(sandbox, &made) < 0)
        return -1;
    puts(made.id);
    return EXIT_SUCCESS;
}

const struct verb verb_checkpoint_create = {
    "checkpoint create",
    "ID",
    create,
    "Note a point that a sandbox can be restored to, and print it",
    "point=$(dayfly checkpoint create \"$id\") && dayfly restore \"$id\" --checkpoint \"$point\"",
    "A sandbox keeps its latest 100 checkpoints, and they end with it.",
};

#define ROW "%-13s  %s\n"

static int list_one(void *context, const struct dayfly_checkpoint *checkpoint)
{
    struct brief taken = brief_date(checkpoint->taken_ms / 1000);

    (void)context;
    if (wants_json)
        return listing_add_json(json_pack("{ss ss}", "id", checkpoint->id, "taken", taken.text));
    return listing_add_row(ROW, checkpoint->id, taken.text);
}

static int list(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open(operands[0]);

    listing_begin(ROW, "POINT", "TAKEN");
    return sandbox ? listing_end(dayfly_checkpoint_list(sandbox, list_one, NULL)) : -1;
}

const struct verb verb_checkpoint_ls = {
    "checkpoint ls",
    "ID",
    list,
    "List a sandbox's checkpoints, oldest first",
    "dayfly checkpoint ls \"$id\"",
    .flags = json_flags,
};

static int remove_one(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open(operands[0]);

    return sandbox ? dayfly_checkpoint_remove(sandbox, operands[1]) : -1;
}

const struct verb verb_checkpoint_rm = {
    "checkpoint rm",
    "ID POINT",
    remove_one,
    "Remove a checkpoint",
    "dayfly checkpoint rm \"$id\" \"$point\"",
    "The POINT \"origin\" is the state that the sandbox started from, which a diff compares with.",
};

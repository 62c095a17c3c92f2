#include <stdio.h>

#include "cli/cli.h"

static bool wants_json;

static int create(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);

    return !sandbox || dayfly_snapshot_create(sandbox, operands[1]) < 0 ? fail_with_library_error()
                                                                        : EXIT_SUCCESS;
}

const struct verb verb_snapshot_create = {
    "snapshot create",
    "Store a sandbox as it is now, under a name",
    "ID NAME",
    "The sandbox runs on. The snapshot is on the disk when this returns, and stays until it is\n"
    "removed. Start from it with --from NAME on create or run.",
    "dayfly snapshot create \"$id\" login && dayfly run --from login -- ls",
    .least = 2,
    .most = 2,
    .run = create,
};

#define ROW "%-20s  %-12s  %-6s  %-6s  %s\n"

/* It waits for the first row, so that a failure prints no table. */
static void print_heading(void)
{
    static bool printed;

    if (!printed && !wants_json)
        printf(ROW, "NAME", "TEMPLATE", "MEMORY", "LAYERS", "TAKEN");
    printed = true;
}

static int list_one(void *all, const struct dayfly_snapshot_info *info)
{
    if (wants_json)
        return json_array_append_new(
            all,
            json_pack("{ss ss ss ss sI sI sI sI}", "name", info->name, "template",
                      info->template_name, "source", info->source, "taken",
                      brief_date(info->taken).text, "cpus", (json_int_t)info->cpus, "memory_mib",
                      (json_int_t)info->memory_mib, "disk_mib", (json_int_t)info->disk_mib,
                      "layer_bytes", (json_int_t)info->layer_bytes));
    print_heading();
    if (info->cpus == 0)
        printf("%-20s  (damaged, or from a later Dayfly)\n", info->name);
    else
        printf(ROW, info->name, info->template_name, brief_bytes(info->memory_mib * MIB).text,
               brief_bytes(info->layer_bytes).text, brief_date(info->taken).text);
    return 0;
}

static int list(char **operands)
{
    json_auto_t *all = json_array();

    (void)operands;
    dayfly_sweep();
    if (dayfly_snapshot_list(list_one, all) < 0)
        return fail_with_library_error();
    print_heading();
    if (wants_json)
        print_json(json_incref(all));
    return EXIT_SUCCESS;
}

const struct verb verb_snapshot_ls = {
    "snapshot ls",
    "List the snapshots",
    "",
    "LAYERS is the space that one takes beyond its template's images. Others may share it.",
    "dayfly snapshot ls --json",
    (const struct flag[]){{"json", FLAG_SWITCH, &wants_json, NULL, "print JSON"}, {0}},
    .run = list,
};

static int remove_snapshots(char **names)
{
    return do_each(names, dayfly_snapshot_remove);
}

const struct verb verb_snapshot_rm = {
    "snapshot rm",
    "Remove snapshots; their sandboxes run on",
    "NAME...",
    NULL,
    "dayfly snapshot rm login",
    .least = 1,
    .run = remove_snapshots,
};

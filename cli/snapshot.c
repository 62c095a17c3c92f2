#include "cli/cli.h"

static int create(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);

    return sandbox ? dayfly_snapshot_create(sandbox, operands[1]) : -1;
}

const struct verb verb_snapshot_create = {
    "snapshot create",
    "ID NAME",
    create,
    "Store a sandbox as it is now, under a name",
    "dayfly snapshot create \"$id\" login && dayfly run --from login -- ls",
    "The sandbox runs on. The snapshot is on the disk when this returns, and stays until it is\n"
    "removed. Start from it with --from NAME on create or run.",
};

#define ROW "%-20s  %-12s  %-6s  %-6s  %s\n"

static int list_one(void *context, const struct dayfly_snapshot_info *info)
{
    (void)context;
    if (wants_json)
        return listing_add_json(json_pack(
            "{ss ss ss ss sI sI sI sI}", "name", info->name, "template", info->template_name,
            "source", info->source, "taken", brief_date(info->taken).text, "cpus",
            (json_int_t)info->cpus, "memory_mib", (json_int_t)info->memory_mib, "disk_mib",
            (json_int_t)info->disk_mib, "layer_bytes", (json_int_t)info->layer_bytes));
    if (info->cpus == 0)
        return listing_add_row("%-20s  (damaged, or from a later Dayfly)\n", info->name);
    return listing_add_row(ROW, info->name, info->template_name,
                           brief_bytes(info->memory_mib * MIB).text,
                           brief_bytes(info->layer_bytes).text, brief_date(info->taken).text);
}

static int list(char **operands)
{
    (void)operands;
    dayfly_sweep();
    listing_begin(ROW, "NAME", "TEMPLATE", "MEMORY", "LAYERS", "TAKEN");
    return listing_end(dayfly_snapshot_list(list_one, NULL));
}

const struct verb verb_snapshot_ls = {
    "snapshot ls",
    "",
    list,
    "List the snapshots",
    "dayfly snapshot ls --json",
    "LAYERS is the space that one takes beyond its template's images. Others may share it.",
    json_flags,
};

static int remove_snapshots(char **names)
{
    return do_each(names, dayfly_snapshot_remove);
}

const struct verb verb_snapshot_rm = {
    "snapshot rm",
    "NAME...",
    remove_snapshots,
    "Remove snapshots; their sandboxes run on",
    "dayfly snapshot rm login",
};

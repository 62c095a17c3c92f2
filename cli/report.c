/* The verbs that show sandboxes: ls and inspect. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/family.h"

static bool quiet, wants_ended, wants_tree;
static const char *const *wanted_labels;

static json_t *describe(const struct dayfly_info *info)
{
    json_t *labels = json_object();

    for (const char *const *label = info->labels; *label; label++) {
        size_t length = strcspn(*label, "=");

        json_object_setn_new(labels, *label, length, json_string(*label + length + 1));
    }

    json_t *described = json_pack(
        "{ss ss ss so ss so sI sI sI sI sI sI sI sI sI}", "id", info->id, "template",
        info->template_name, "state", info->state, "labels", labels, "created",
        brief_date(info->created).text, "ttl_left_ms",
        info->ttl_left_ms == DAYFLY_TTL_NONE ? json_null()
                                             : json_integer((json_int_t)info->ttl_left_ms),
        "cpus", (json_int_t)info->cpus, "memory_mib", (json_int_t)info->memory_mib, "disk_mib",
        (json_int_t)info->disk_mib, "cpu_used_ms", (json_int_t)info->cpu_used_ms,
        "memory_used_bytes", (json_int_t)info->memory_used_bytes, "memory_shared_bytes",
        (json_int_t)info->memory_shared_bytes, "disk_used_bytes", (json_int_t)info->disk_used_bytes,
        "keeper_pid", (json_int_t)info->keeper_pid, "vmm_pid", (json_int_t)info->vmm_pid);
    json_object_update_new(described, json_pack("{sI sI sI sI ss? ss? ss*}", "memory_peak_bytes",
                                                (json_int_t)info->memory_peak_bytes, "sent_bytes",
                                                (json_int_t)info->sent_bytes, "received_bytes",
                                                (json_int_t)info->received_bytes, "cold_boots",
                                                (json_int_t)info->cold_boots, "ended",
                                                info->ended ? brief_date(info->ended).text : NULL,
                                                "cause", info->cause[0] ? info->cause : NULL,
                                                "console", wants_ended ? info->console : NULL));
    json_object_update_new(described,
                           json_pack("{ss? ss?}", "parent", info->parent[0] ? info->parent : NULL,
                                     "snapshot", info->snapshot[0] ? info->snapshot : NULL));
    return described;
}

static struct brief time_left(const struct dayfly_info *info)
{
    return info->ttl_left_ms == DAYFLY_TTL_NONE ? (struct brief){"no limit"}
                                                : brief_seconds(info->ttl_left_ms / 1000);
}

static void print_labels(const struct dayfly_info *info)
{
    for (const char *const *label = info->labels; *label; label++)
        printf(" %s", *label);
    putchar('\n');
}

static bool has_wanted_labels(const struct dayfly_info *info)
{
    for (const char *const *wanted = wanted_labels; wanted && *wanted; wanted++) {
        const char *const *label = info->labels;

        while (*label && strcmp(*label, *wanted) != 0)
            label++;
        if (!*label)
            return false;
    }
    return true;
}

#define ROW "%-36s  %-12s  %-10s  %-9s "
#define ENDED_ROW "%-36s  %-12s  %-20s  %-8s  %-8s  %s\n"

static struct brief cpu_used(const struct dayfly_info *info)
{
    struct brief brief;

    text_format(brief.text, sizeof brief.text, "%.2fs", (double)info->cpu_used_ms / 1000);
    return brief;
}

static int add_to_tree(const struct dayfly_info *info)
{
    char columns[16 * KIB];

    text_format(columns, sizeof columns, "%s  %s", info->template_name, info->state);
    for (const char *const *label = info->labels; *label; label++)
        text_append(columns, sizeof columns, "  %s", *label);
    return family_add(info, columns);
}

static int list_one(void *context, const struct dayfly_info *info)
{
    (void)context;
    if (!has_wanted_labels(info))
        return 0;
    if (wants_json)
        return listing_add_json(describe(info));
    if (wants_tree)
        return add_to_tree(info);
    if (quiet)
        return puts(info->id) < 0;
    if (wants_ended)
        return listing_add_row(ENDED_ROW, info->id, info->template_name,
                               brief_date(info->ended).text, cpu_used(info).text,
                               brief_bytes(info->memory_peak_bytes).text, info->cause);
    listing_add_row(ROW, info->id, info->template_name, info->state, time_left(info).text);
    print_labels(info);
    return 0;
}

static int list(char **operands)
{
    (void)operands;
    for (const char *const *wanted = wanted_labels; wanted && *wanted; wanted++) {
        if (!strchr(*wanted, '='))
            return verb_refuse("the label \"%s\" is not KEY=VALUE", *wanted);
    }
    if (wants_tree && (quiet || wants_json))
        return verb_refuse("--tree goes with neither --quiet nor --json");
    if (wants_tree) {
        TRY((wants_ended ? dayfly_list_ended : dayfly_list)(list_one, NULL));
        family_print();
        return EXIT_SUCCESS;
    }
    if (!quiet && wants_ended)
        listing_begin(ENDED_ROW, "ID", "TEMPLATE", "ENDED", "CPU", "MEMORY", "CAUSE");
    else if (!quiet)
        listing_begin(ROW " LABELS\n", "ID", "TEMPLATE", "STATE", "TIME LEFT");
    return listing_end((wants_ended ? dayfly_list_ended : dayfly_list)(list_one, NULL));
}

const struct verb verb_ls = {
    "ls",
    "",
    list,
    "List the sandboxes",
    "dayfly kill $(dayfly ls -q --label job=42)",
    .flags =
        (const struct flag[]){
            {"label", FLAG_LIST, &wanted_labels, "K=V",
             "only those with this label; may be repeated"},
            {"ended", FLAG_SWITCH, &wants_ended, NULL,
             "those that have ended in the last day, and why"},
            {"tree", FLAG_SWITCH, &wants_tree, NULL, "draw each under its parent or its snapshot"},
            {"quiet", FLAG_SWITCH, &quiet, NULL, "print only the ids", 'q'},
            FLAGS_OF(json_flags),
            {0},
        },
};

static int show(void *context, const struct dayfly_info *info)
{
    (void)context;
    if (wants_json) {
        print_json(describe(info));
        return 0;
    }
    printf("id         %s\ntemplate   %s\nstate      %s\ncreated    %s\ntime left  %s\n", info->id,
           info->template_name, info->state, brief_date(info->created).text, time_left(info).text);
    if (info->parent[0])
        printf("parent     %s\n", info->parent);
    if (info->snapshot[0])
        printf("snapshot   %s\n", info->snapshot);
    if (strcmp(info->state, "disk_full") == 0)
        puts("waits for  room on the host's disk, which is full");
    printf("cpu        %.2f s used, on %" PRIu64 " vCPU%s\n", (double)info->cpu_used_ms / 1000,
           info->cpus, info->cpus == 1 ? "" : "s");
    printf("memory     %s of %s, and %s shared with its snapshot\n",
           brief_bytes(info->memory_used_bytes).text, brief_bytes(info->memory_mib * MIB).text,
           brief_bytes(info->memory_shared_bytes).text);
    printf("disk       %s written, of %s\n", brief_bytes(info->disk_used_bytes).text,
           brief_bytes(info->disk_mib * MIB).text);
    printf("network    %s sent, %s received\n", brief_bytes(info->sent_bytes).text,
           brief_bytes(info->received_bytes).text);
    if (info->cause[0])
        printf("last stop  %s, %s\n", brief_date(info->ended).text, info->cause);
    printf("cold boots %" PRIu64 "\n", info->cold_boots);
    printf("processes  keeper %" PRIu64 ", VMM %" PRIu64 "\nlabels    ", info->keeper_pid,
           info->vmm_pid);
    print_labels(info);
    return 0;
}

static int inspect(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open(operands[0]);

    return sandbox ? dayfly_inspect(sandbox, show, NULL) : -1;
}

const struct verb verb_inspect = {
    "inspect",
    "ID",
    inspect,
    "Show a sandbox's state, its time left, and what it uses",
    "dayfly inspect --json \"$id\"",
    .flags = json_flags,
};

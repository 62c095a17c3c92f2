#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/cli.h"
#include "store/home.h"

static struct dayfly_build_options options = {sizeof options, .progress = verb_print_progress};
static uint64_t older_than_ms;

static const struct flag no_bake_flag[] = {
    {"no-bake", FLAG_BIT, &options.flags, NULL, "leave the bake, which needs KVM, to the first use",
     .number = DAYFLY_BUILD_NO_BAKE},
    {0},
};

static int build(char **operands)
{
    const char *name = operands[0];
    bool described = options.recipe || options.image || options.rootfs || options.dockerfile;
    bool resized = options.cpus || options.memory_mib || options.disk_mib || options.cpu;
    char nearby[128];

    dayfly_sweep();
    if (operands[1] && !options.dockerfile)
        return verb_refuse("a CONTEXT needs --dockerfile");
    options.build_context = operands[1];
    options.egress = &egress;
    if (!described && text_format(nearby, sizeof nearby, "%s.recipe", name) &&
        access(nearby, F_OK) == 0)
        options.recipe = nearby;
    else if (!described && !resized && !installed_find_recipe(name, (char[PATH_MAX]){0}))
        return verb_refuse(
            "there is no %s here, and no --recipe, --dockerfile, --image or --rootfs", nearby);

    TRY(dayfly_template_build(name, &options));
    log_info("template \"%s\" is ready", name);
    return EXIT_SUCCESS;
}

const struct verb verb_template_build = {
    "template build",
    "NAME [CONTEXT]",
    build,
    "Build a template, or replace one",
    "dayfly template build big --cpus 4 --memory 4G",
    "Without --recipe, it takes ./NAME.recipe, or else Dayfly's own for base, agent, browser and\n"
    "docker. With no recipe at all it is base, in the size that the options give.\n"
    "A recipe has lines of \"key = value\". The keys: from, image, rootfs, packages, pip, npm,\n"
    "file, env, user, cwd, setup, egress, allow, start, bake_start, ready, warm, cpu, cpus,\n"
    "memory, disk.\n"
    "A Dockerfile is built in a sandbox. Its CONTEXT is by default the file's directory.\n"
    "The egress flags apply to its steps (default public) and to a recipe's setup (default none).",
    (const struct flag[]){
        {"recipe", FLAG_TEXT, &options.recipe, "FILE", "the recipe", 'f'},
        {"image", FLAG_TEXT, &options.image, "IMAGE",
         "start from an OCI image: a layout, an archive or docker://NAME"},
        {"rootfs", FLAG_TEXT, &options.rootfs, "TARBALL", "start from a root file system"},
        {"dockerfile", FLAG_TEXT, &options.dockerfile, "FILE",
         "start from what a Dockerfile builds"},
        {"build-arg", FLAG_LIST, &options.build_args, "K=V",
         "set one of its ARGs; may be repeated"},
        {"target", FLAG_TEXT, &options.target, "STAGE", "the stage to build (default the last)"},
        {"registry-auth", FLAG_TEXT, &options.registry_auth, "FILE",
         "the logins for its images, such as ~/.docker/config.json"},
        {"start", FLAG_TEXT, &options.start, "CMD", "a command that each sandbox starts"},
        {"ready", FLAG_TEXT, &options.ready, "CMD", "a create waits until this command succeeds"},
        {"cpu", FLAG_TEXT, &options.cpu, "LEVEL",
         "host, or a baseline for a mixed fleet: x86-64-v2, -v3 or -v4"},
        {"cpus", FLAG_COUNT, &options.cpus, "N", "vCPUs"},
        {"memory", FLAG_SIZE, &options.memory_mib, "SIZE", "memory, such as 512M or 2G"},
        {"disk", FLAG_SIZE, &options.disk_mib, "SIZE", "the disk's size"},
        {"refresh", FLAG_BIT, &options.flags, NULL,
         "reuse no other template's packages, and no cached step", .number = DAYFLY_BUILD_REFRESH},
        FLAGS_OF(no_bake_flag),
        FLAGS_OF(build_egress_flags),
        {0},
    },
};

static uint64_t age_of(const struct dayfly_template_info *info)
{
    uint64_t now = clock_date();

    return now - MIN(info->fetched, now);
}

static int stop_if_fresh(void *name, const struct dayfly_template_info *info)
{
    return strcmp(info->name, name) == 0 && age_of(info) < older_than_ms / 1000;
}

/* The callback cancels the listing if the template is too recent to need an update. */
static int update_one(const char *name)
{
    if (dayfly_template_list(stop_if_fresh, (char *)name) < 0)
        return dayfly_error_code() == ECANCELED ? 0 : -1;
    TRY(dayfly_template_update(name, options.flags, verb_print_progress, NULL));
    log_info("template \"%s\" is up to date", name);
    return 0;
}

static int update(char **names)
{
    return do_each(names, update_one);
}

const struct verb verb_template_update = {
    "template update",
    "NAME...",
    update,
    "Build templates again, with today's packages",
    "dayfly template update --older-than 7d base browser",
    "Each keeps its size, files and commands. It is replaced at once when it is ready, and not at\n"
    "all if that fails. Its sandboxes and snapshots keep what they have.",
    (const struct flag[]){
        {"older-than", FLAG_DURATION, &older_than_ms, "S", "leave those alone that are younger"},
        FLAGS_OF(no_bake_flag),
        {0},
    },
};

static int bake(char **operands)
{
    return dayfly_template_bake(operands[0], verb_print_progress, NULL);
}

const struct verb verb_template_bake = {
    "template bake",
    "NAME",
    bake,
    "Boot a template and take its snapshot anew",
    "dayfly template bake base",
    "A template's first use does this unasked.",
};

static int list_one(void *context, const struct dayfly_template_info *info)
{
    (void)context;
    if (wants_json)
        return listing_add_json(
            json_pack("{ss sI sI sI ss sb sI}", "name", info->name, "cpus", (json_int_t)info->cpus,
                      "memory_mib", (json_int_t)info->memory_mib, "disk_mib",
                      (json_int_t)info->disk_mib, "built", brief_date(info->built).text, "baked",
                      info->baked, "age_seconds", (json_int_t)age_of(info)));
    if (info->cpus == 0)
        return listing_add_row("%-20s  (damaged, or from a later Dayfly)\n", info->name);
    return listing_add_row("%-20s  %-4" PRIu64 "  %-6s  %-6s  %-20s  %-5s  %s\n", info->name,
                           info->cpus, brief_bytes(info->memory_mib * MIB).text,
                           brief_bytes(info->disk_mib * MIB).text, brief_date(info->built).text,
                           info->baked ? "yes" : "no", brief_seconds(age_of(info)).text);
}

static int list(char **operands)
{
    (void)operands;
    dayfly_sweep();
    listing_begin("%-20s  CPUS  MEMORY  DISK    %-20s  BAKED  AGE\n", "NAME", "BUILT");
    return listing_end(dayfly_template_list(list_one, NULL));
}

const struct verb verb_template_ls = {
    "template ls",
    "",
    list,
    "List the templates",
    "dayfly template ls --json",
    "The age is that of a template's packages, which it may have borrowed from an older one.",
    json_flags,
};

static int remove_templates(char **names)
{
    return do_each(names, dayfly_template_remove);
}

const struct verb verb_template_rm = {
    "template rm",
    "NAME...",
    remove_templates,
    "Remove templates; their sandboxes run on",
    "dayfly template rm big",
};

#include "sandbox/template/plan.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "sandbox/template/recipe.h"

#define ORIGIN "debian" /* the "from" that inherits nothing */
#define INHERITANCE_MAX 8

static bool has(json_t *recipe, const char *key)
{
    return json_object_get(recipe, key) != NULL;
}

static bool is_imported(json_t *recipe)
{
    return has(recipe, "image") || has(recipe, "rootfs");
}

/* Adds the ancestors of `recipe` to `plan`, then `recipe` itself. */
static int inherit(json_t *plan, json_t *recipe, unsigned depth, struct error *err)
{
    const char *from = json_get_string(recipe, "from");
    char path[PATH_MAX];

    if (!from)
        from = is_imported(recipe) ? ORIGIN : "base";
    if (strcmp(from, ORIGIN) != 0) {
        if (depth == INHERITANCE_MAX || !installed_find_recipe(from, path)) {
            error_record(err, EINVAL,
                         "\"from\" names \"%.64s\", which is no recipe that Dayfly ships", from);
            return error_hint(err, "choose base, agent, browser, or " ORIGIN " for a bare system");
        }

        AUTO_JSON *parent = recipe_read(path, err);
        if (!parent)
            return -1;
        TRY(inherit(plan, parent, depth + 1, err));
    }
    return recipe_merge(plan, recipe, err);
}

static int override_size(json_t *recipe, const char *key, uint64_t value, uint64_t min,
                         uint64_t max, const char *unit, struct error *err)
{
    if (value != 0 && (value < min || value > max))
        return error_set(err, EINVAL, "%s must be from %" PRIu64 " to %" PRIu64 "%s", key, min, max,
                         unit);
    if (value != 0)
        json_set_number(recipe, key, value);
    return 0;
}

static int override_text(json_t *recipe, const char *key, const char *value, struct error *err)
{
    if (value && json_object_set_new(recipe, key, json_string(value)) < 0)
        return error_set(err, EINVAL, "the %s's name is not UTF-8 text", key);
    return 0;
}

static int override(json_t *recipe, const struct dayfly_build_options *options, struct error *err)
{
    TRY(options->cpu ? recipe_check_cpu(options->cpu, err) : 0);
    TRY(override_text(recipe, "cpu", options->cpu, err));
    TRY(override_size(recipe, "cpus", options->cpus, 1, SPEC_CPUS_MAX, "", err));
    TRY(override_size(recipe, "memory", options->memory_mib, RECIPE_MEMORY_MIB_MIN,
                      SPEC_MEMORY_MIB_MAX, " MiB", err));
    TRY(override_size(recipe, "disk", options->disk_mib, RECIPE_DISK_MIB_MIN, SPEC_DISK_MIB_MAX,
                      " MiB", err));
    TRY(override_text(recipe, "image", options->image, err));
    TRY(override_text(recipe, "rootfs", options->rootfs, err));

    if (has(recipe, "image") + has(recipe, "rootfs") + has(recipe, "from") > 1)
        return error_set(err, EINVAL, "\"from\", \"image\" and \"rootfs\" exclude one another");
    if (is_imported(recipe) && has(recipe, "packages"))
        return error_set(err, EINVAL, "\"packages\" cannot be added to an image or a tarball");
    return 0;
}

static json_t *read_own_recipe(const char *name, const struct dayfly_build_options *options,
                               struct error *err)
{
    char path[PATH_MAX];

    if (options->recipe && options->recipe_text) {
        error_record(err, EINVAL, "a recipe is either a file or a text");
        return NULL;
    }
    if (options->recipe_text)
        return recipe_from_text(options->recipe_text, err);
    if (options->recipe)
        return recipe_read(options->recipe, err);
    if (!options->image && !options->rootfs && installed_find_recipe(name, path))
        return recipe_read(path, err);
    return json_object();
}

static void add_package(json_t *packages, const char *name)
{
    for (size_t i = 0; i < json_array_size(packages); i++) {
        if (strcmp(json_string_value(json_array_get(packages, i)), name) == 0)
            return;
    }
    json_array_append_new(packages, json_string(name));
}

/* Lists each package once, so that repeating a name does not force a new disk. It adds the packages
 * that install the pip and npm downloads. */
static json_t *list_packages(json_t *plan)
{
    json_t *named = json_object_get(plan, "packages");
    json_t *packages = json_array();

    for (size_t i = 0; i < json_array_size(named); i++)
        add_package(packages, json_string_value(json_array_get(named, i)));
    if (has(plan, "pip"))
        add_package(packages, "python3-pip");
    if (has(plan, "npm"))
        add_package(packages, "npm");
    return packages;
}

const char *plan_source(json_t *plan)
{
    return json_string_value(json_object_get(plan, "image") ?: json_object_get(plan, "rootfs"));
}

bool plan_source_is_absolute(const char *source)
{
    return source[0] == '/' || text_after(source, "docker://");
}

/* Makes the path of the image or tarball absolute, because an update reads it again, possibly from
 * another directory. */
static void make_source_absolute(json_t *plan)
{
    AUTO_FREE char *here = getcwd(NULL, 0);

    if (here && !plan_source_is_absolute(plan_source(plan)))
        json_object_set_new(plan, has(plan, "image") ? "image" : "rootfs",
                            json_sprintf("%s/%s", here, plan_source(plan)));
}

json_t *plan_make(const char *name, const struct dayfly_build_options *options, struct error *err)
{
    AUTO_JSON *plan = json_pack("{si si si s[] s[] s[] s[]}", "cpus", 1, "memory", 512, "disk",
                                8192, "packages", "file", "env", "setup");
    AUTO_JSON *recipe = read_own_recipe(name, options, err);

    if (!recipe || override(recipe, options, err) < 0 || inherit(plan, recipe, 0, err) < 0)
        return NULL;
    if (is_imported(plan)) {
        json_object_del(plan, "packages");
        make_source_absolute(plan);
    } else {
        json_object_set_new(plan, "packages", list_packages(plan));
    }
    json_object_del(plan, "from");
    return json_incref(plan);
}

#include "sandbox/template/plan.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "net/policy.h"
#include "sandbox/api.h"
#include "sandbox/egress.h"
#include "sandbox/template/recipe.h"

/* The values of "from" that inherit nothing. */
#define ORIGIN "debian"
#define NEWER_ORIGIN "debian-13"
#define INHERITANCE_MAX 8

static bool has(json_t *recipe, const char *key)
{
    return json_object_get(recipe, key) != NULL;
}

static bool is_imported(json_t *recipe)
{
    return has(recipe, "image") || has(recipe, "rootfs") || has(recipe, "dockerfile");
}

/* Adds the ancestors of `recipe` to `plan`, then `recipe` itself. */
static int inherit(json_t *plan, json_t *recipe, unsigned depth, struct error *err)
{
    const char *from = json_get_string(recipe, "from");
    char path[PATH_MAX];

    if (!from)
        from = is_imported(recipe) ? ORIGIN : "base";
    if (strcmp(from, NEWER_ORIGIN) == 0) {
        json_object_set_new(plan, "suite", json_string("trixie"));
    } else if (strcmp(from, ORIGIN) != 0) {
        if (depth == INHERITANCE_MAX || !installed_find_recipe(from, path)) {
            error_record(err, EINVAL,
                         "\"from\" names \"%.64s\", which is no recipe that Dayfly ships", from);
            return error_hint(err,
                              "choose base, agent, browser, code-interpreter, docker, or " ORIGIN
                              " for a bare system");
        }

        AUTO_JSON *parent = recipe_read(path, err);
        if (!parent)
            return -1;
        TRY(inherit(plan, parent, depth + 1, err));
    }
    return recipe_merge(plan, recipe, err);
}

static void override_number(json_t *recipe, const char *key, uint64_t value)
{
    if (value != 0)
        json_set_number(recipe, key, value);
}

static int override_text(json_t *recipe, const char *key, const char *value, struct error *err)
{
    if (value && json_object_set_new(recipe, key, json_string(value)) < 0)
        return error_set(err, EINVAL, "the value of \"%s\" is not UTF-8 text", key);
    return 0;
}

static bool has_dockerfile(const struct dayfly_build_options *options)
{
    return options->dockerfile || options->dockerfile_text;
}

static int check_dockerfile(json_t *recipe, const struct dayfly_build_options *options,
                            struct error *err)
{
    if (!has_dockerfile(options)) {
        if (options->build_context || options->build_args || options->target ||
            options->registry_auth)
            return error_set(err, EINVAL,
                             "a context, build arguments, a target and logins need a Dockerfile");
        return 0;
    }
    if (options->dockerfile && options->dockerfile_text)
        return error_set(err, EINVAL, "a Dockerfile is either a file or a text");
    if (is_imported(recipe) || has(recipe, "from") || has(recipe, "packages"))
        return error_set(err, EINVAL,
                         "a Dockerfile excludes \"from\", \"image\", \"rootfs\" and \"packages\"");
    json_object_set_new(recipe, "dockerfile", json_true());
    return api_check_variables(options->build_args, "build argument", err);
}

static int override(json_t *recipe, const struct dayfly_build_options *options, struct error *err)
{
    TRY(options->cpu ? recipe_check_cpu(options->cpu, err) : 0);
    TRY(override_text(recipe, "cpu", options->cpu, err));
    TRY(size_check((struct size){options->cpus, options->memory_mib, options->disk_mib}, err));
    override_number(recipe, "cpus", options->cpus);
    override_number(recipe, "memory", options->memory_mib);
    override_number(recipe, "disk", options->disk_mib);
    TRY(override_text(recipe, "start", options->start, err));
    TRY(override_text(recipe, "ready", options->ready, err));
    TRY(override_text(recipe, "image", options->image, err));
    TRY(override_text(recipe, "rootfs", options->rootfs, err));
    TRY(check_dockerfile(recipe, options, err));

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
    if (!options->image && !options->rootfs && !has_dockerfile(options) &&
        installed_find_recipe(name, path))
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

    if (here && plan_source(plan) && !plan_source_is_absolute(plan_source(plan)))
        json_object_set_new(plan, has(plan, "image") ? "image" : "rootfs",
                            json_sprintf("%s/%s", here, plan_source(plan)));
}

/* Returns the policy that the recipe's "egress" and "allow" describe, amended by the options. */
static json_t *make_setup_policy(json_t *plan, json_t *change, struct error *err)
{
    AUTO_JSON *own = json_pack("{ss sO*}", "mode",
                               has(plan, "allow") ? "allow" : json_get_string(plan, "egress") ?: "none",
                               "allow", json_object_get(plan, "allow"));

    if (has(plan, "allow") && has(plan, "egress")) {
        error_record(err, EINVAL, "\"allow\" denies everything else, so it excludes \"egress\"");
        return NULL;
    }
    return policy_amend(own, change, err);
}

static bool is_offline(json_t *policy)
{
    return strcmp(json_get_string(policy, "mode") ?: "", "none") == 0;
}

/* The template keeps this policy, because each of its bakes runs "setup" again. */
static int plan_network(json_t *plan, const struct dayfly_egress *egress, struct error *err)
{
    AUTO(policy_free) struct policy checked = {0};
    AUTO_JSON *change = json_object();
    const dayfly_ceiling *ceiling;

    TRY(egress_compose_change(change, NULL, &ceiling, egress, err));

    AUTO_JSON *policy = make_setup_policy(plan, change, err);
    bool has_setup = json_array_size(json_object_get(plan, "setup")) > 0;

    TRY(policy ? policy_load(&checked, policy, err) : -1);
    if (!has_setup && has(plan, "dockerfile") && (has(plan, "egress") || has(plan, "allow"))) {
        error_record(err, EINVAL, "a recipe's \"egress\" and \"allow\" are only for its \"setup\"");
        return error_hint(err, "limit a Dockerfile's network with --egress or --allow");
    }
    json_object_del(plan, "egress");
    json_object_del(plan, "allow");
    if (is_offline(policy))
        return 0;
    if (!has_setup)
        return has(plan, "dockerfile")
                   ? 0
                   : error_set(err, EINVAL, "only a Dockerfile or a \"setup\" can use a network");
    if (ceiling)
        ceiling_clamp(&ceiling->limits, policy);
    if (strchr(json_get_string(policy, "proxy") ?: "", '@'))
        return error_set(err, EINVAL,
                         "the proxy of a \"setup\" can have no login, since the template keeps it");
    return json_object_set(plan, "setup_egress", policy);
}

json_t *plan_make(const char *name, const struct dayfly_build_options *options, struct error *err)
{
    AUTO_JSON *plan = json_pack("{si si si s[] s[] s[] s[]}", "cpus", 1, "memory", 512, "disk",
                                PLAN_DISK_MIB, "packages", "file", "env", "setup");
    AUTO_JSON *recipe = read_own_recipe(name, options, err);

    if (!recipe || override(recipe, options, err) < 0 || inherit(plan, recipe, 0, err) < 0 ||
        plan_network(plan, options->egress, err) < 0)
        return NULL;
    if (has(plan, "suite") && has(plan, "pip")) {
        error_record(err, EINVAL, "\"pip\" fetches wheels for Debian 12 only");
        return NULL;
    }
    if (is_imported(plan)) {
        json_object_del(plan, "packages");
        make_source_absolute(plan);
    } else {
        json_object_set_new(plan, "packages", list_packages(plan));
    }
    json_object_del(plan, "from");
    return json_incref(plan);
}

#include "sandbox/template/build.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "guest/tree.h"
#include "sandbox/template/bake.h"
#include "sandbox/template/builder.h"
#include "sandbox/template/helper.h"
#include "sandbox/template/image.h"
#include "sandbox/template/modules.h"
#include "sandbox/template/plan.h"
#include "store/registry.h"

#define DISK_ASIDE "aside.ext4"
#define BARE_DEBIAN_MIB "1024"

struct build {
    const struct template_lock *lock;
    struct progress progress;
    const struct dayfly_build_options *options;
    json_t *plan; /* the full recipe, which becomes the manifest */
    int draft;
    uint64_t storage_left; /* how many more bytes the build may add to the store */
};

static json_t *planned(const struct build *build, const char *key)
{
    return json_object_get(build->plan, key);
}

static json_t *disk_size(const struct build *build)
{
    return json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(planned(build, "disk")));
}

static bool has_planned_disk(const struct build *build, const struct template *template)
{
    return template->spec.disk_mib == (uint64_t)json_integer_value(planned(build, "disk"));
}

static const char *suite_of(json_t *plan)
{
    return json_get_string(plan, "suite") ?: "bookworm";
}

static bool has_packages(const struct build *build, const struct template *template,
                         json_t *packages)
{
    return json_equal(template->packages, packages) &&
           strcmp(suite_of(template->manifest), suite_of(build->plan)) == 0;
}

/* Prefers a template that has all its kernel's modules, and then one whose disk has the planned
 * size, because that disk need not be copied. Otherwise it prefers the newer packages. */
static bool is_better_donor(const struct build *build, const struct template *one,
                            const struct template *other)
{
    bool has_modules = folder_has(one->folder, TEMPLATE_MODULE_TREE);
    bool fits = has_planned_disk(build, one);

    if (has_modules != folder_has(other->folder, TEMPLATE_MODULE_TREE))
        return has_modules;
    return fits == has_planned_disk(build, other) ? one->fetched > other->fetched : fits;
}

/* Finds a template with exactly these packages, or any template if `packages` is NULL. Files are
 * never rewritten, so a new template can share them. Templates from other hosts are skipped,
 * because their manifests are not trusted. */
static bool find_donor(const struct build *build, json_t *packages, struct template *donor)
{
    AUTO(folder_close) DIR *listing = folder_list(build->lock->store, ".");
    struct error ignored;
    bool refresh = build->options->flags & DAYFLY_BUILD_REFRESH && !planned(build, "dockerfile");

    for (const char *name; listing && !refresh && (name = folder_next(listing));) {
        AUTO(template_close) struct template one = TEMPLATE_INIT;

        if (name[0] == '.' || template_open(&one, build->lock->store, name, name, &ignored) < 0 ||
            (packages && !has_packages(build, &one, packages)) || template_is_foreign(&one))
            continue;
        if (donor->folder < 0 || is_better_donor(build, &one, donor)) {
            template_close(donor);
            *donor = one;
            one = (struct template)TEMPLATE_INIT;
        }
    }
    return donor->folder >= 0;
}

static int share(const struct build *build, const struct template *donor, const char *file,
                 struct error *err)
{
    if (linkat(donor->folder, file, build->draft, file, 0) < 0)
        return error_errno(err, "cannot share %s of template \"%s\"", file,
                           donor->spec.template_name);
    return 0;
}

static int share_kernel(const struct build *build, const struct template *donor, struct error *err)
{
    json_set_number(build->plan, "fetched", donor->fetched);
    TRY(share(build, donor, TEMPLATE_KERNEL, err));
    TRY(share(build, donor, TEMPLATE_BZIMAGE, err));
    TRY(share(build, donor, TEMPLATE_MODULES, err));
    if (folder_has(donor->folder, TEMPLATE_MODULE_TREE))
        return share(build, donor, TEMPLATE_MODULE_TREE, err);
    progress_say(&build->progress,
                 "its kernel can load no modules until you update template \"%s\"",
                 build->lock->name);
    return 0;
}

static int bootstrap(const struct build *build, json_t *disk_mib, json_t *packages,
                     struct error *err)
{
    TRY(helper_run(build->lock, &build->progress,
                   json_pack("[soooo]", "env",
                             json_sprintf("DEBIAN_SUITE=%s", suite_of(build->plan)),
                             helper_path(INSTALLED_HELPER("build-image")),
                             helper_store_path(build->lock->draft, ""), disk_mib),
                   packages, err));
    return modules_pack(build->draft, err);
}

static int rename_in_draft(const struct build *build, const char *from, const char *to,
                           struct error *err)
{
    if (renameat(build->draft, from, build->draft, to) < 0)
        return error_errno(err, "cannot rename %s", from);
    return 0;
}

static int resize_disk(const struct build *build, struct error *err)
{
    const char *draft = build->lock->draft;

    TRY(rename_in_draft(build, TEMPLATE_ROOT_DISK, DISK_ASIDE, err));
    TRY(helper_resize_disk(build->lock, &build->progress, helper_store_path(draft, DISK_ASIDE),
                           helper_store_path(draft, TEMPLATE_ROOT_DISK),
                           (uint64_t)json_integer_value(planned(build, "disk")), err));
    return folder_remove(build->draft, DISK_ASIDE, err);
}

static int make_debian(const struct build *build, struct error *err)
{
    AUTO(template_close) struct template donor = TEMPLATE_INIT;

    if (!find_donor(build, planned(build, "packages"), &donor))
        return bootstrap(build, disk_size(build), planned(build, "packages"), err);

    progress_say(&build->progress, "using the packages of template \"%s\"",
                 donor.spec.template_name);
    TRY(share_kernel(build, &donor, err));
    TRY(share(build, &donor, TEMPLATE_ROOT_DISK, err));
    return has_planned_disk(build, &donor) ? 0 : resize_disk(build, err);
}

/* An image has no kernel. If no template has one to share, this builds a minimal Debian just for
 * its kernel. */
static int add_kernel(const struct build *build, struct error *err)
{
    AUTO(template_close) struct template donor = TEMPLATE_INIT;

    if (find_donor(build, NULL, &donor))
        return share_kernel(build, &donor, err);
    TRY(rename_in_draft(build, TEMPLATE_ROOT_DISK, DISK_ASIDE, err));
    TRY(bootstrap(build, json_string(BARE_DEBIAN_MIB), NULL, err));
    return rename_in_draft(build, DISK_ASIDE, TEMPLATE_ROOT_DISK, err);
}

static int import(const struct build *build, struct error *err)
{
    const char *kind = planned(build, "image") ? "image" : "rootfs";

    return helper_run(build->lock, &build->progress,
                      json_pack("[osOoo]", helper_path(INSTALLED_HELPER("import-image")), kind,
                                planned(build, kind), helper_store_path(build->lock->draft, ""),
                                disk_size(build)),
                      NULL, err);
}

static int make_imported(struct build *build, struct error *err)
{
    struct builder_job job = {build->lock->name,
                              build->options,
                              &build->progress,
                              build->draft,
                              (uint64_t)json_integer_value(planned(build, "disk")),
                              &build->storage_left};

    TRY(planned(build, "dockerfile") ? builder_run(&job, err) : import(build, err));
    TRY(image_adopt_settings(build->plan, build->draft, &build->progress, err));
    return add_kernel(build, err);
}

/* A template keeps copies of its files, since each new bake puts them into the guest again. */
static int keep_files(const struct build *build, struct error *err)
{
    json_t *files = planned(build, "file");

    for (size_t i = 0; i < json_array_size(files); i += 2) {
        json_t *source = json_array_get(files, i);
        char name[NAME_MAX + 1], folder[32];

        if (access(json_string_value(source), R_OK) < 0)
            return error_errno(err, "cannot read %s", json_string_value(source));
        tree_name(json_string_value(source), name);
        text_format(folder, sizeof folder, TEMPLATE_FILES "/%zu", i / 2);

        AUTO_CLOSE int made = folder_make(build->draft, folder, 0755, err);
        TRY(made);
        AUTO_JSON *copy = json_sprintf("%s/%s", folder, name);
        TRY(helper_run(build->lock, &build->progress,
                       json_pack("[ssssOo]", "cp", "-RHT", "--preserve=mode,timestamps", "--",
                                 source,
                                 helper_store_path(build->lock->draft, json_string_value(copy))),
                       NULL, err));
        json_array_set_new(files, i, json_sprintf("%zu/%s", i / 2, name));
    }
    return 0;
}

/* The host only downloads. The script that comes with the downloads installs them in the guest. */
static int fetch_downloads(const struct build *build, const char *manager, struct error *err)
{
    char folder[32];

    if (!planned(build, manager))
        return 0;
    text_format(folder, sizeof folder, TEMPLATE_FILES "/%s", manager);
    TRY(helper_run(build->lock, &build->progress,
                   json_pack("[oso]", helper_path(INSTALLED_HELPER("fetch-packages")), manager,
                             helper_store_path(build->lock->draft, folder)),
                   planned(build, manager), err));
    json_array_append_new(planned(build, "file"), json_string(manager));
    json_array_append_new(planned(build, "file"), json_sprintf("/tmp/dayfly-%s", manager));
    json_array_insert_new(planned(build, "setup"), 0,
                          json_sprintf("sh /tmp/dayfly-%s/install", manager));
    return 0;
}

static int write_manifest(const struct build *build, struct error *err)
{
    struct sandbox_id id;

    TRY(sandbox_id_make(&id, err));
    json_object_update_new(build->plan, json_pack("{si ss sI}", "version", TEMPLATE_VERSION, "id",
                                                  id.text, "built", (json_int_t)clock_date()));

    AUTO_FREE char *text = json_dumps(build->plan, JSON_INDENT(2) | JSON_SORT_KEYS);
    if (!text)
        return error_set(err, ENOMEM, "out of memory");
    return file_replace(build->draft, TEMPLATE_MANIFEST, text, strlen(text), err);
}

static int fill_draft(struct build *build, bool bake, struct error *err)
{
    AUTO(template_close) struct template template = TEMPLATE_INIT;
    const struct template_lock *lock = build->lock;
    AUTO_CLOSE int draft = build->draft = folder_make(lock->store, lock->draft, 0700, err);

    TRY(draft);
    TRY(keep_files(build, err));
    TRY(planned(build, "packages") ? make_debian(build, err) : make_imported(build, err));
    TRY(fetch_downloads(build, "npm", err));
    TRY(fetch_downloads(build, "pip", err));
    TRY(write_manifest(build, err));
    TRY(template_open(&template, lock->store, lock->draft, lock->name, err));
    TRY(bake ? bake_make(&template, &build->progress, err) : 0);
    return bake_bytes(draft) > build->storage_left ? builder_refuse_storage(build->options, err)
                                                   : 0;
}

/* Takes ownership of `plan`, which is NULL if it could not be made. */
static int build(const struct template_lock *lock, json_t *plan,
                 const struct dayfly_build_options *options, struct error *err)
{
    AUTO_JSON *owned = plan;
    bool bake = !(options->flags & DAYFLY_BUILD_NO_BAKE);
    struct build build = {lock,
                          {options->progress, options->context},
                          options,
                          owned,
                          .storage_left = options->storage_max ?: UINT64_MAX};

    if (!plan || ((bake || planned(&build, "dockerfile")) && dayfly_check_kvm() < 0))
        return -1;
    progress_say(&build.progress, "building template \"%s\"", lock->name);
    return template_finish_draft(lock, fill_draft(&build, bake, err), err);
}

int build_template(const struct template_lock *lock, const struct dayfly_build_options *options,
                   struct error *err)
{
    if (build(lock, plan_make(lock->name, options, err), options, err) < 0)
        return error_wrap(err, "cannot build template \"%s\"", lock->name);
    return 0;
}

/* Undoes what keep_files and fetch_downloads have done to the plan. */
static json_t *plan_from_manifest(const struct template *template)
{
    json_t *plan = json_pack("{s[] s[] s[]}", "file", "env", "setup");

    json_object_update_new(plan, json_deep_copy(template->manifest));
    json_object_del(plan, "fetched");
    image_forget_settings(plan);

    json_t *files = json_object_get(plan, "file");
    for (int left = !!json_object_get(plan, "pip") + !!json_object_get(plan, "npm"); left-- > 0;) {
        json_array_remove(json_object_get(plan, "setup"), 0);
        json_array_remove(files, json_array_size(files) - 1);
        json_array_remove(files, json_array_size(files) - 1);
    }
    for (size_t i = 0; i < json_array_size(files); i += 2) {
        AUTO_JSON *kept =
            json_sprintf(TEMPLATE_FILES "/%s", json_string_value(json_array_get(files, i)));

        json_array_set_new(
            files, i, helper_store_path(template->spec.template_name, json_string_value(kept)));
    }
    return plan;
}

/* Refuses a template from another host, because its manifest could make this host install any
 * package as root, or read any file. */
static int check_updatable(const struct template *template, struct error *err)
{
    const char *source = plan_source(template->manifest);

    if (template_is_foreign(template)) {
        error_record(err, EINVAL, "it was built on another host");
        return error_hint(err, "update it there, and pull it again");
    }
    if (json_object_get(template->manifest, "dockerfile")) {
        error_record(err, EINVAL, "it was built from a Dockerfile, which it does not keep");
        return error_hint(err, "build it again, with --refresh");
    }
    if (template->packages || (source && plan_source_is_absolute(source)))
        return 0;
    error_record(err, EINVAL, "it does not say where its image is");
    return error_hint(err, "build it again");
}

int dayfly_template_build(const char *name, const struct dayfly_build_options *options)
{
    AUTO(template_unlock) struct template_lock lock = TEMPLATE_LOCK_INIT;
    struct error *err = last_error();
    struct dayfly_build_options ours;

    TRY(api_read_options(&ours, sizeof ours, options, err));
    TRY(api_check_flags(ours.flags, DAYFLY_BUILD_NO_BAKE | DAYFLY_BUILD_REFRESH, err));
    TRY(template_lock(&lock, name, &(struct progress){ours.progress, ours.context}, err));
    return build_template(&lock, &ours, err);
}

int dayfly_template_update(const char *name, uint64_t flags, dayfly_progress_fn *progress,
                           void *context)
{
    AUTO(template_unlock) struct template_lock lock = TEMPLATE_LOCK_INIT;
    AUTO(template_close) struct template template = TEMPLATE_INIT;
    struct dayfly_build_options options = {
        .flags = flags | DAYFLY_BUILD_REFRESH, .progress = progress, .context = context};
    struct error *err = last_error();

    TRY(api_check_flags(flags, DAYFLY_BUILD_NO_BAKE, err));
    TRY(template_lock(&lock, name, &(struct progress){progress, context}, err));
    TRY(template_open(&template, lock.store, name, name, err));
    if (check_updatable(&template, err) < 0 ||
        build(&lock, plan_from_manifest(&template), &options, err) < 0)
        return error_wrap(err, "cannot update template \"%s\"", name);
    return 0;
}

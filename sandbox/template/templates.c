/* The public functions that bake, prepare, remove and list templates. */
#include <errno.h>
#include <stdio.h>

#include "sandbox/template/bake.h"
#include "sandbox/template/lock.h"
#include "sandbox/template/prepare.h"
#include "store/build_cache.h"
#include "store/huge_cache.h"

/* The bakes of other sizes are dropped, so that all later sandboxes come from a new bake. */
int dayfly_template_bake(const char *name, dayfly_progress_fn *progress, void *context)
{
    AUTO(template_unlock) struct template_lock lock = TEMPLATE_LOCK_INIT;
    AUTO(template_close) struct template template = TEMPLATE_INIT;
    struct progress reporter = {progress, context};
    struct error *err = last_error();

    TRY(template_lock(&lock, name, &reporter, err));
    TRY(template_open(&template, lock.store, name, name, err));
    TRY(bake_make(&template, &reporter, err));
    huge_cache_remove(name);
    return folder_remove(template.folder, TEMPLATE_SIZES, err);
}

int dayfly_template_prepare(const char *name, dayfly_progress_fn *progress, void *context)
{
    AUTO(template_close) struct template template = TEMPLATE_INIT;
    AUTO(fd_list_close) struct fd_list bake = {0};

    return template_prepare(&template, name, (struct size){0}, &bake, &(struct fd_list){0},
                            &(struct progress){progress, context}, last_error());
}

/* The template is first renamed to its draft's name, so that nobody sees it half removed. */
int dayfly_template_remove(const char *name)
{
    AUTO(template_unlock) struct template_lock lock = TEMPLATE_LOCK_INIT;
    struct error *err = last_error();

    TRY(template_lock(&lock, name, &(struct progress){0}, err));
    if (build_cache_remove(name) && !folder_has(lock.store, name))
        return 0;
    if (renameat(lock.store, name, lock.store, lock.draft) < 0)
        return errno == ENOENT ? error_set(err, ENOENT, "there is no template \"%s\"", name)
                               : error_errno(err, "cannot remove template \"%s\"", name);
    huge_cache_remove(name);
    return folder_remove(lock.store, lock.draft, err);
}

/* A template that cannot be read is listed without sizes, so that the user can see and remove
 * it. */
int dayfly_template_list(dayfly_template_fn *report, void *context)
{
    struct error *err = last_error();
    AUTO_CLOSE int store = home_open(HOME_TEMPLATES, err);
    TRY(store);
    template_sweep(store);

    AUTO(home_listing_free) struct home_listing listing = {0};
    TRY(home_list(&listing, store, "templates", err));
    for (int i = 0; i < listing.count; i++) {
        const char *name = listing.entries[i]->d_name;
        AUTO(template_close) struct template template = TEMPLATE_INIT;
        AUTO(fd_list_close) struct fd_list bake = {0};
        struct dayfly_template_info info = {name};

        if (template_check_name(name, err) < 0)
            continue;
        if (template_open(&template, store, name, name, err) == 0)
            info = (struct dayfly_template_info){name,
                                                 template.built,
                                                 template.spec.cpus,
                                                 template.spec.memory_mib,
                                                 template.spec.disk_mib,
                                                 bake_open(&template, &bake, err) == 0,
                                                 template.fetched};
        if (template.folder >= 0)
            TRY(api_check_callback(report(context, &info), err));
    }
    return 0;
}

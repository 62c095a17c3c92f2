#include "sandbox/template/prepare.h"

#include <errno.h>

#include "base/file.h"
#include "sandbox/template/bake.h"
#include "sandbox/template/build.h"

static int open_baked(struct template *template, int store, const char *name, struct fd_list *bake,
                      const struct fd_list *refused, struct error *err)
{
    TRY(template_open(template, store, name, name, err));
    TRY(bake_open(template, bake, err));
    if (refused->count > 0 && file_is_same(bake->fds[0], refused->fds[0]))
        return error_set(err, ESTALE, "the bake is of no use");
    return 0;
}

int template_prepare(struct template *template, const char *name, struct fd_list *bake,
                     const struct fd_list *refused, const struct progress *progress,
                     struct error *err)
{
    AUTO(template_unlock) struct template_lock lock = TEMPLATE_LOCK_INIT;

    TRY(template_check_name(name, err));

    AUTO_CLOSE int store = home_open(HOME_TEMPLATES, err);
    TRY(store);
    if (open_baked(template, store, name, bake, refused, err) == 0)
        return 0;

    /* That attempt held no lock, so it may have run just as the template was being replaced. */
    TRY(template_lock(&lock, name, progress, err));
    if (open_baked(template, store, name, bake, refused, err) == 0)
        return 0;

    struct dayfly_build_options shipped = {.progress = progress->report,
                                           .context = progress->context};
    if (err->code == ESTALE)
        TRY(bake_make(template, progress, err));
    else if (err->code == ENOENT && template->folder < 0 &&
             installed_find_recipe(name, (char[PATH_MAX]){0}))
        TRY(build_template(&lock, &shipped, err));
    else
        return -1;
    return open_baked(template, store, name, bake, refused, err);
}

#include "sandbox/template/cold.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "sandbox/template/initrd.h"
#include "sandbox/template/prepare.h"
#include "sandbox/template/provision.h"
#include "snapshot/cpu_level.h"

/* A template from another host chose its own kernel, which only its own sandboxes may get. */
static bool open_any_built_here(struct template *template, int store)
{
    AUTO(home_listing_free) struct home_listing listing = {0};
    struct error ignored;

    home_list(&listing, store, "templates", &ignored);
    for (int i = 0; i < listing.count; i++) {
        const char *name = listing.entries[i]->d_name;

        if (template_open(template, store, name, name, &ignored) == 0 &&
            faccessat(template->folder, TEMPLATE_FOREIGN, F_OK, 0) < 0)
            return true;
    }
    return false;
}

/* A guest's modules come with its kernel and are not on its disk, so any template's kernel does. */
static int open_kernel_source(struct template *template, const char *name,
                              const struct progress *progress, struct error *err)
{
    AUTO(fd_list_close) struct fd_list bake = {0};
    AUTO_CLOSE int store = home_open(HOME_TEMPLATES, err);

    TRY(store);
    TRY(template_check_name(name, err));
    if (template_open(template, store, name, name, err) == 0 ||
        open_any_built_here(template, store))
        return 0;
    return template_prepare(template, DEFAULT_TEMPLATE, &bake, &(struct fd_list){0}, progress, err);
}

static int boot(struct launch launch, dayfly_sandbox **guest, const struct progress *progress,
                struct error *err)
{
    AUTO(template_close) struct template template = TEMPLATE_INIT;
    struct snapshot from = *launch.from;
    const char *name = json_string_value(json_object_get(from.facts, "template"));

    TRY(open_kernel_source(&template, name, progress, err));

    AUTO_CLOSE int kernel = from.state = template_open_file(&template, TEMPLATE_KERNEL, err);
    TRY(kernel);
    AUTO_CLOSE int initrd = initrd_make(&template, err);
    TRY(initrd);

    bool is_own = strcmp(template.name, name) == 0;
    json_object_set_new(from.facts, "cpu",
                        json_string(cpu_level_names[is_own ? template.cpu_level : CPU_HOST]));
    from.memory = (struct fd_list){{initrd}, 1};
    launch.from = &from;
    launch.cold = true;
    if (!(*guest = launch_run(&launch, err)))
        return -1;
    TRY(provision_await_agent(*guest, err));
    TRY(launch_store(*guest, &launch, err));
    return provision_again(*guest, is_own ? &template : NULL, launch.bare, progress, err);
}

dayfly_sandbox *cold_boot(struct launch launch, const struct progress *progress, struct error *err)
{
    AUTO_LAUNCHED *guest = NULL;

    progress_say(
        progress, "%s",
        launch.bare
            ? "the guest stopped as it started, so booting it again without its template's programs"
            : "booting it from its disk; the processes that it had are gone");
    return boot(launch, &guest, progress, err) < 0 ? NULL : sandbox_take(&guest);
}

/* Every cause that is the guest's own doing starts so. */
bool cold_boot_was_undone(const struct error *err)
{
    return err->code == ESRCH && strstr(err->message, ": the guest") != NULL;
}

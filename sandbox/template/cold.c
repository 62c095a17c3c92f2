#include "sandbox/template/cold.h"

#include <errno.h>
#include <string.h>

#include "sandbox/template/initrd.h"
#include "sandbox/template/modules.h"
#include "sandbox/template/prepare.h"
#include "sandbox/template/provision.h"
#include "snapshot/cpu_level.h"

/* Opens any template that was built on this host. One from another host has an untrusted kernel,
 * which only its own sandboxes may get. */
static bool open_any_built_here(struct template *template, int store)
{
    AUTO(home_listing_free) struct home_listing listing = {0};
    struct error ignored;

    home_list(&listing, store, "templates", &ignored);
    for (int i = 0; i < listing.count; i++) {
        const char *name = listing.entries[i]->d_name;

        if (template_open(template, store, name, name, &ignored) == 0 &&
            !template_is_foreign(template))
            return true;
    }
    return false;
}

/* A guest's modules come with the kernel, and are copied to its disk if need be, so any
 * template's kernel will work. */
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
    return template_prepare(template, DEFAULT_TEMPLATE, (struct size){0}, &bake,
                            &(struct fd_list){0}, progress, err);
}

static int boot(struct launch launch, dayfly_sandbox **guest, const struct progress *progress,
                struct error *err)
{
    AUTO(template_close) struct template template = TEMPLATE_INIT;
    AUTO(fd_list_close) struct fd_list boot_files = {0};
    struct snapshot from = *launch.from;

    TRY(open_kernel_source(&template, from.spec.template_name, progress, err));
    TRY(boot_files_open(&boot_files, &template, err));

    bool is_own = strcmp(template.spec.template_name, from.spec.template_name) == 0;
    from.memory = (struct fd_list){{boot_files.fds[1]}, 1};
    from.state = boot_files.fds[0];
    launch.from = &from;
    launch.start.cold = true;
    launch.start.cpu_level = is_own ? template.cpu_level : CPU_HOST;
    if (!(*guest = launch_run(&launch, err)))
        return -1;
    TRY(provision_await_agent(*guest, err));
    TRY(launch_store(*guest, &launch, err));
    modules_install(*guest, &template, from.spec.disk_mib, progress);
    return provision_cold_boot(*guest, is_own ? &template : NULL, launch.bare, progress, err);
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

/* Whenever the guest itself ended the sandbox, the keeper's cause starts with "the guest". */
bool cold_boot_failed_in_guest(const struct error *err)
{
    return err->code == ESRCH && strstr(err->message, ": the guest") != NULL;
}

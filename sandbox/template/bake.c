#include "sandbox/template/bake.h"

#include <string.h>

#include "base/file.h"
#include "sandbox/agent.h"
#include "sandbox/launch.h"
#include "sandbox/overrides.h"
#include "sandbox/template/initrd.h"
#include "sandbox/template/provision.h"
#include "sandbox/template/rehearsal.h"
#include "store/nameless.h"

struct snapshot bake_as_snapshot(const struct template *template, const struct fd_list *files,
                                 const struct snapshot *settings)
{
    struct snapshot snapshot = *settings;

    snapshot.spec = template->spec;
    snapshot.spec.labels = settings->spec.labels;
    snapshot.state = files->fds[BAKE_STATE];
    snapshot.memory = (struct fd_list){{files->fds[BAKE_MEMORY]}, 1};
    snapshot.disk = (struct fd_list){{template->root_disk, files->fds[BAKE_DISK]},
                                     1 + (files->count > BAKE_DISK)};
    return snapshot;
}

struct baking {
    const struct template *template;
    const struct progress *progress;
    struct snapshot settings; /* the labels and policy of the guests that the bake runs */
    struct fd_list files;
};

static void baking_close(struct baking *baking)
{
    snapshot_close(&baking->settings);
    fd_list_close(&baking->files);
}

static int boot_and_save(const struct baking *baking, struct error *err)
{
    const struct template *template = baking->template;
    const int *files = baking->files.fds;
    AUTO(fd_list_close) struct fd_list boot_files = {0};

    TRY(boot_files_open(&boot_files, template, err));

    struct snapshot from = bake_as_snapshot(template, &boot_files, &baking->settings);
    struct launch launch = {
        &from, .ttl_ms = DAYFLY_TTL_NONE, .boot_top = files[BAKE_DISK],
        .start = {.cpu_level = template->cpu_level, .boot = true, .for_bake = true}};
    struct keeper_call save = {"save", .fds = {{files[BAKE_STATE], files[BAKE_MEMORY]}, 2},
                               .timeout_ms = UINT64_MAX};
    AUTO_LAUNCHED *guest = launch_run(&launch, err);
    TRY(guest ? provision(guest, template, baking->progress, err) : -1);
    return sandbox_tell(guest, save, err);
}

static int freeze(struct baking *baking, enum bake_file file, struct error *err)
{
    return nameless_freeze(&baking->files.fds[file], bake_file_names[file],
                           deadline_in_ms(WRITERS_TIMEOUT_MS), err);
}

/* Reopens the bake's files read-only, and replaces the state file with one that includes the
 * working set. */
static int rehearse(struct baking *baking, struct error *err)
{
    int *state = &baking->files.fds[BAKE_STATE];

    for (enum bake_file file = 0; file < BAKE_FILE_COUNT; file++)
        TRY(freeze(baking, file, err));

    struct snapshot from = bake_as_snapshot(baking->template, &baking->files, &baking->settings);
    AUTO_CLOSE int plain = *state;
    TRY(*state = nameless_make(baking->template->folder, err));
    return rehearsal_run(&from, baking->template, *state, baking->progress, err);
}

/* Tries a deferred start command once, so that one which never gets ready fails the bake instead of
 * every later create. */
static int try_start(struct baking *baking, struct error *err)
{
    const struct template *template = baking->template;

    if (!template_defers_start(template) || !template->ready)
        return 0;
    progress_say(baking->progress, "trying in a sandbox: %s", template->start);
    TRY(freeze(baking, BAKE_STATE, err));

    struct snapshot from = bake_as_snapshot(template, &baking->files, &baking->settings);
    AUTO_LAUNCHED *guest =
        launch_run(&(struct launch){&from, .ttl_ms = DAYFLY_TTL_NONE, .start.for_bake = true}, err);
    TRY(guest ? agent_wake(guest, WAKE_FRESH, err) : -1);
    return provision_fresh(guest, template, baking->progress, err);
}

static int publish(const struct template *template, struct fd_list *files,
                   const struct stamp *stamp, struct error *err)
{
    int parent = template_bake_parent(template);
    TRY(folder_remove(parent, TEMPLATE_BAKE_DRAFT, err));
    AUTO_CLOSE int draft = folder_make(parent, TEMPLATE_BAKE_DRAFT, 0700, err);
    TRY(draft);
    for (size_t i = 0; i < BAKE_FILE_COUNT; i++)
        TRY(nameless_publish(&files->fds[i], draft, bake_file_names[i],
                             deadline_in_ms(WRITERS_TIMEOUT_MS), err));
    TRY(file_replace(draft, BAKE_STAMP, stamp->text, strlen(stamp->text), err));
    return store_publish(parent, TEMPLATE_BAKE_DRAFT, TEMPLATE_BAKE, err);
}

static int bake(struct baking *baking, struct error *err)
{
    AUTO(overrides_free) struct overrides overrides = {0};
    struct dayfly_egress offline = {sizeof offline, DAYFLY_EGRESS_NONE};
    const struct template *template = baking->template;
    struct stamp stamp;

    TRY(dayfly_check_kvm());
    TRY(stamp_make(&stamp, template, err));
    TRY(overrides_read(&overrides, (const char *[]){"dayfly/purpose=bake", NULL}, &offline, err));
    TRY(overrides_apply(&overrides, &baking->settings, err));
    while (baking->files.count < BAKE_FILE_COUNT)
        TRY(baking->files.fds[baking->files.count++] = nameless_make(template->folder, err));
    TRY(boot_and_save(baking, err));
    TRY(rehearse(baking, err));
    TRY(try_start(baking, err));
    return publish(template, &baking->files, &stamp, err);
}

int bake_make(const struct template *template, const struct progress *progress, struct error *err)
{
    AUTO(baking_close) struct baking baking = {template, progress, SNAPSHOT_INIT};

    progress_say(progress, "baking template \"%s\"", template->spec.template_name);
    if (bake(&baking, err) < 0)
        return error_wrap(err, "cannot bake template \"%s\"", template->spec.template_name);
    return 0;
}

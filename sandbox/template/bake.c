#include "sandbox/template/bake.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"
#include "sandbox/agent.h"
#include "sandbox/hardware.h"
#include "sandbox/launch.h"
#include "sandbox/overrides.h"
#include "sandbox/template/initrd.h"
#include "sandbox/template/provision.h"
#include "sandbox/template/rehearsal.h"
#include "store/nameless.h"
#include "store/stamp.h"

#define STAMP "stamp"

enum {
    STATE,
    MEMORY,
    DISK,
    FILE_COUNT
};

static const char *const file_names[FILE_COUNT] = {"state", "memory", "disk"};

static int stale(const struct template *template, struct error *err)
{
    return error_set(err, ESTALE, "template \"%s\" has no bake for this build and CPU",
                     template->name);
}

/* A bake of an earlier release has the start command running, and must not pass for one without. */
static int stamp_for(const struct template *template, struct stamp *stamp, struct error *err)
{
    TRY(stamp_make(stamp, template->cpu_level, err));
    if (template_defers_start(template))
        text_append(stamp->text, sizeof stamp->text, "start deferred\n");
    return 0;
}

int bake_open(const struct template *template, struct fd_list *files, struct error *err)
{
    AUTO(blob_free) struct blob stored = {0};
    struct stamp now;

    fd_list_close(files);
    TRY(stamp_for(template, &now, err));

    AUTO_CLOSE int folder = folder_open(template->folder, TEMPLATE_BAKE);
    if (folder < 0)
        return errno == ENOENT ? stale(template, err) : error_errno(err, "cannot open the bake");
    if (file_read(folder, STAMP, sizeof now.text, &stored, err) < 0)
        return err->code == ENOENT || err->code == EFBIG ? stale(template, err) : -1;
    if (strcmp((char *)stored.data, now.text) != 0)
        return stale(template, err);

    for (; files->count < FILE_COUNT; files->count++) {
        files->fds[files->count] = openat(folder, file_names[files->count], O_RDONLY | O_CLOEXEC);
        if (files->fds[files->count] < 0)
            return errno == ENOENT ? stale(template, err)
                                   : error_errno(err, "cannot open the bake");
    }
    return 0;
}

struct snapshot bake_lend(const struct template *template, const struct fd_list *files,
                          const struct snapshot *described)
{
    struct snapshot lent = {described->facts,
                            described->policy,
                            files->fds[STATE],
                            {{files->fds[MEMORY]}, 1},
                            {{template->root_disk, files->fds[DISK]}, 1 + (files->count > DISK)}};

    json_object_update_new(lent.facts, json_pack("{ss sI sI sI}", "template", template->name,
                                                 "cpus", (json_int_t) template->cpus, "memory_mib",
                                                 (json_int_t) template->memory_mib, "disk_mib",
                                                 (json_int_t) template->disk_mib));
    return lent;
}

static int describe_baker(struct snapshot *described, struct error *err)
{
    AUTO(overrides_free) struct overrides overrides = {0};

    TRY(overrides_read(&overrides, (const char *[]){"dayfly/purpose=bake", NULL},
                       &(struct dayfly_egress){sizeof(struct dayfly_egress), DAYFLY_EGRESS_NONE},
                       err));
    return overrides_apply(&overrides, described, err);
}

static int boot_and_save(const struct template *template, const struct fd_list *files,
                         const struct progress *progress, struct error *err)
{
    AUTO(snapshot_close) struct snapshot described = SNAPSHOT_INIT;
    AUTO_CLOSE int kernel = template_open_file(template, TEMPLATE_KERNEL, err);
    TRY(kernel);
    AUTO_CLOSE int initrd = initrd_make(template, err);
    TRY(initrd);
    TRY(describe_baker(&described, err));
    json_object_set_new(described.facts, "cpu", json_string(cpu_level_names[template->cpu_level]));

    struct snapshot from = bake_lend(template, &(struct fd_list){{kernel, initrd}, 2}, &described);
    AUTO_LAUNCHED *guest =
        launch_run(&(struct launch){&from, .ttl_ms = DAYFLY_TTL_NONE, .boot_top = &files->fds[DISK],
                                    .for_bake = true},
                   err);
    if (!guest)
        return -1;
    TRY(provision(guest, template, progress, err));

    AUTO_JSON *answer = sandbox_ask(guest, json_pack("{ss}", "op", "save"),
                                    &(struct fd_list){{files->fds[STATE], files->fds[MEMORY]}, 2},
                                    NULL, NEVER, err);
    return answer ? 0 : -1;
}

/* Leaves a new state in `files`, and only readers of the rest. */
static int rehearse(const struct template *template, struct fd_list *files,
                    const struct progress *progress, struct error *err)
{
    AUTO(snapshot_close) struct snapshot described = SNAPSHOT_INIT;

    TRY(describe_baker(&described, err));

    for (size_t i = 0; i < FILE_COUNT; i++)
        TRY(nameless_freeze(&files->fds[i], file_names[i], deadline_in_ms(WRITERS_PATIENCE_MS),
                            err));

    struct snapshot from = bake_lend(template, files, &described);
    AUTO_CLOSE int plain = files->fds[STATE];
    TRY(files->fds[STATE] = nameless_make(template->folder, err));
    return rehearsal_run(&from, files->fds[STATE], progress, err);
}

/* A start command that does not get ready fails the bake, and not every create after it. */
static int try_start(const struct template *template, struct fd_list *files,
                     const struct progress *progress, struct error *err)
{
    AUTO(snapshot_close) struct snapshot described = SNAPSHOT_INIT;

    if (!template_defers_start(template) || !template->ready)
        return 0;
    progress_say(progress, "trying in a sandbox: %s", template->start);
    TRY(describe_baker(&described, err));
    TRY(nameless_freeze(&files->fds[STATE], file_names[STATE], deadline_in_ms(WRITERS_PATIENCE_MS),
                        err));

    struct snapshot from = bake_lend(template, files, &described);
    AUTO_LAUNCHED *guest =
        launch_run(&(struct launch){&from, .ttl_ms = DAYFLY_TTL_NONE, .for_bake = true}, err);
    if (!guest)
        return -1;
    TRY(agent_wake(guest, WAKE_FRESH, err));
    return provision_fresh(guest, template, progress, err);
}

static int publish(const struct template *template, struct fd_list *files,
                   const struct stamp *stamp, struct error *err)
{
    AUTO_CLOSE int draft = folder_make(template->folder, TEMPLATE_BAKE_DRAFT, 0700, err);
    TRY(draft);
    for (size_t i = 0; i < FILE_COUNT; i++)
        TRY(nameless_publish(&files->fds[i], draft, file_names[i],
                             deadline_in_ms(WRITERS_PATIENCE_MS), err));
    TRY(file_replace(draft, STAMP, stamp->text, strlen(stamp->text), err));
    return store_publish(template->folder, TEMPLATE_BAKE_DRAFT, TEMPLATE_BAKE, err);
}

static int bake(const struct template *template, const struct progress *progress, struct error *err)
{
    AUTO(fd_list_close) struct fd_list files = {0};
    struct stamp stamp;

    TRY(hardware_check_kvm(err));
    TRY(stamp_for(template, &stamp, err));
    while (files.count < FILE_COUNT)
        TRY(files.fds[files.count++] = nameless_make(template->folder, err));
    TRY(boot_and_save(template, &files, progress, err));
    TRY(rehearse(template, &files, progress, err));
    TRY(try_start(template, &files, progress, err));
    return publish(template, &files, &stamp, err);
}

int bake_make(const struct template *template, const struct progress *progress, struct error *err)
{
    progress_say(progress, "baking template \"%s\"", template->name);
    if (bake(template, progress, err) < 0)
        return error_wrap(err, "cannot bake template \"%s\"", template->name);
    return 0;
}

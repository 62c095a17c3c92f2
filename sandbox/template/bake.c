#include "sandbox/template/bake.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "sandbox/egress.h"
#include "sandbox/hardware.h"
#include "sandbox/template/initrd.h"
#include "sandbox/template/provision.h"
#include "sandbox/template/stamp.h"

#define STAMP "stamp"

/* io_uring lets go of a dead VMM's files in the background. */
#define FREEZE_PATIENCE_MS 20000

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

int bake_open(const struct template *template, struct fd_list *files, struct error *err)
{
    AUTO(blob_free) struct blob stored = {0};
    struct stamp now;

    fd_list_close(files);
    TRY(stamp_make(&now, err));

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

static int boot_and_save(const struct template *template, const struct fd_list *files,
                         const struct progress *progress, struct error *err)
{
    AUTO_CLOSE int kernel = template_open_file(template, TEMPLATE_KERNEL, err);
    TRY(kernel);
    AUTO_CLOSE int initrd = initrd_make(template, err);
    TRY(initrd);
    AUTO_JSON *labels = json_pack("{ss}", "dayfly/purpose", "bake");
    AUTO_JSON *policy = egress_make_policy(
        &(struct dayfly_egress){sizeof(struct dayfly_egress), DAYFLY_EGRESS_NONE}, err);
    if (!policy)
        return -1;

    struct launch launch = {template, true,   files->fds[DISK], {{kernel, initrd}, 2},
                            policy,   labels, DAYFLY_TTL_NONE};
    AUTO_SANDBOX *guest = sandbox_launch(&launch, err);
    AUTO_JSON *answer = NULL;
    if (!guest)
        return -1;

    if (provision(guest, template, progress, err) == 0)
        answer = sandbox_ask(guest, json_pack("{ss}", "op", "save"),
                             &(struct fd_list){{files->fds[STATE], files->fds[MEMORY]}, 2}, NULL,
                             NEVER, err);
    sandbox_abandon(guest);
    return answer ? 0 : -1;
}

static int publish(const struct template *template, struct fd_list *files,
                   const struct stamp *stamp, struct error *err)
{
    AUTO_CLOSE int draft = folder_make(template->folder, TEMPLATE_BAKE_DRAFT, 0700, err);
    TRY(draft);
    for (size_t i = 0; i < FILE_COUNT; i++)
        TRY(store_freeze(&files->fds[i], draft, file_names[i], deadline_in_ms(FREEZE_PATIENCE_MS),
                         err));
    TRY(file_replace(draft, STAMP, stamp->text, strlen(stamp->text), err));
    return store_publish(template->folder, TEMPLATE_BAKE_DRAFT, TEMPLATE_BAKE, err);
}

static int bake(const struct template *template, const struct progress *progress, struct error *err)
{
    AUTO(fd_list_close) struct fd_list files = {0};
    struct stamp stamp;

    TRY(hardware_check_kvm(err));
    TRY(stamp_make(&stamp, err));
    while (files.count < FILE_COUNT)
        TRY(files.fds[files.count++] = store_make_nameless(template->folder, err));
    TRY(boot_and_save(template, &files, progress, err));
    return publish(template, &files, &stamp, err);
}

int bake_make(const struct template *template, const struct progress *progress, struct error *err)
{
    progress_say(progress, "baking template \"%s\"", template->name);
    if (bake(template, progress, err) < 0)
        return error_wrap(err, "cannot bake template \"%s\"", template->name);
    return 0;
}

#include "sandbox/template/modules.h"

#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "guest/tree.h"
#include "sandbox/bulk.h"

#define UNPACKED "modules"
/* The modules take about 25 MiB, which a smaller disk may need for itself. */
#define DISK_MIB_MIN 512
#define RELEASE_MAX 64

int modules_pack(int draft, struct error *err)
{
    AUTO(channel_close) struct channel channel = CHANNEL_INIT;
    int file = openat(draft, TEMPLATE_MODULE_TREE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    char path[64];

    if (file < 0)
        return error_errno(err, "cannot create " TEMPLATE_MODULE_TREE);
    text_format(path, sizeof path, "/proc/thread-self/fd/%d/" UNPACKED, draft);
    TRY(channel_open(&channel, file, FRAME_MAX, err));
    TRY(tree_send(&channel, path, err));
    return folder_remove(draft, UNPACKED, err);
}

static int keep_release(void *release, const void *data, size_t size)
{
    return !text_append(release, RELEASE_MAX + 2, "%.*s", (int)size, (const char *)data);
}

/* The mark is written last, so a copy that was cut short is made again. */
static int install(dayfly_sandbox *guest, int tree, uint64_t disk_mib,
                   const struct progress *progress)
{
    struct dayfly_write_options as_root = {sizeof as_root, .user = "root"};
    char release[RELEASE_MAX + 2] = "", mark[PATH_MAX];

    TRY(dayfly_read_file(guest, "/proc/sys/kernel/osrelease", keep_release, release));
    release[strcspn(release, "\n")] = '\0';
    text_format(mark, sizeof mark, "/lib/modules/%s/.complete", release);
    if (dayfly_exists(guest, mark) > 0)
        return 0;
    if (disk_mib < DISK_MIB_MIN) {
        progress_say(progress, "leaving out the kernel's modules, because the disk is under %d MiB",
                     DISK_MIB_MIN);
        return 0;
    }
    progress_say(progress, "copying in the kernel's modules");
    TRY(bulk_send_tree(guest, tree, "/lib/"));
    return dayfly_write(guest, mark, &as_root);
}

void modules_install(dayfly_sandbox *guest, const struct template *kernel_source, uint64_t disk_mib,
                     const struct progress *progress)
{
    AUTO_CLOSE int tree = openat(kernel_source->folder, TEMPLATE_MODULE_TREE, O_RDONLY | O_CLOEXEC);

    if (tree >= 0 && install(guest, tree, disk_mib, progress) < 0)
        progress_say(progress, "its kernel may not find its modules: %s", dayfly_error_message());
}

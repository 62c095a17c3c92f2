#include "sandbox/transfer/download.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>

#include "base/file.h"
#include "sandbox/template/lock.h"
#include "sandbox/transfer/local_files.h"
#include "store/nameless.h"

#define ABANDONED_AFTER_SECONDS 86400

struct download {
    const struct bundle *bundle;
    int incoming;
    struct fd_list files;           /* a descriptor, or -1, for each of the bundle's files */
    bool missing[BUNDLE_FILES_MAX]; /* the host lacks the file, so it is locked in HOME_INCOMING */
};

static void download_close(struct download *download)
{
    fd_close(&download->incoming);
    fd_list_close(&download->files);
}

int download_open(struct bundle *bundle, enum bundle_kind kind, struct transfer_client *client,
                  struct error *err)
{
    AUTO_CLOSE int incoming = home_open(HOME_INCOMING, err);

    TRY(incoming);
    TRY(transfer_start(client, false, err));

    AUTO_JSON *answer = transfer_ask(client, json_pack("{ss}", "op", "manifest"), NULL, err);
    if (!answer)
        return -1;
    TRY(bundle_read(bundle, json_object_get(answer, "bundle"), err));
    if (bundle->kind != kind)
        return error_set(err, EINVAL, "it is a %s, not a %s", bundle_kinds[bundle->kind],
                         bundle_kinds[kind]);
    return 0;
}

static void sweep(int incoming)
{
    AUTO(folder_close) DIR *listing = folder_list(incoming, ".");
    struct stat info;

    for (const char *name; listing && (name = folder_next(listing));) {
        AUTO_CLOSE int fd = openat(incoming, name, O_RDONLY | O_CLOEXEC);

        if (fstat(fd, &info) == 0 && info.st_mtime + ABANDONED_AFTER_SECONDS < time(NULL) &&
            flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &info) == 0 && info.st_nlink > 0)
            unlinkat(incoming, name, 0);
    }
}

static const char *digest_of(const struct download *download, size_t number)
{
    return download->bundle->files[number].contents.index;
}

/* Locks the file in HOME_INCOMING. If another pull is fetching the same file, this waits for it and
 * then uses its copy. */
static int claim(struct download *download, size_t number, struct error *err)
{
    const char *name = digest_of(download, number);

    while (download->files.fds[number] < 0) {
        AUTO_CLOSE int fd = openat(download->incoming, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

        if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
            return error_errno(err, "cannot make %s", download->bundle->files[number].name);

        AUTO_CLOSE int present = openat(download->incoming, name, O_RDONLY | O_CLOEXEC);
        if ((download->missing[number] = file_is_same(fd, present)))
            download->files.fds[number] = fd_take(&fd);
        else
            local_files_find(download->bundle, download->files.fds);
    }
    return 0;
}

static int compare_digests(const void *one, const void *other, void *download)
{
    return strcmp(digest_of(download, *(const size_t *)one),
                  digest_of(download, *(const size_t *)other));
}

/* Claims the files in the order of their digests, so that two pulls cannot deadlock. */
static int claim_all(struct download *download, struct error *err)
{
    size_t order[BUNDLE_FILES_MAX], count = download->bundle->count;
    int *fds = download->files.fds;

    for (size_t i = 0; i < count; i++) {
        order[i] = i;
        fds[download->files.count++] = -1;
    }
    local_files_find(download->bundle, fds);
    qsort_r(order, count, sizeof *order, compare_digests, download);
    for (size_t i = 0; i < count; i++) {
        if (fds[order[i]] < 0 && i > 0 && compare_digests(&order[i], &order[i - 1], download) == 0)
            TRY(fds[order[i]] = file_reopen(fds[order[i - 1]], err));
        TRY(claim(download, order[i], err));
    }
    return 0;
}

/* dayfly-transfer is unprivileged, so the blocks that are reserved for root do not count as
 * free. */
static int check_room(const struct download *download, struct error *err)
{
    struct statvfs room;
    struct stat info;
    uint64_t needed = 0;

    for (size_t i = 0; i < download->bundle->count; i++) {
        uint64_t bytes = download->bundle->files[i].contents.pages * PAGE_BYTES;

        if (download->missing[i] && fstat(download->files.fds[i], &info) == 0)
            needed += bytes - MIN(bytes, (uint64_t)info.st_blocks * S_BLKSIZE);
    }
    if (fstatvfs(download->incoming, &room) == 0 && needed > room.f_bavail * room.f_frsize)
        return error_set(err, ENOSPC, "it needs %" PRIu64 " MiB of space, and %" PRIu64 " are free",
                         howmany(needed, MIB), room.f_bavail * room.f_frsize / MIB);
    return 0;
}

/* Has dayfly-transfer fill the missing files. It gets their descriptors first, and then those of
 * their seeds, which are local files that may share chunks with them. */
static int fetch(const struct download *download, struct transfer_client *client, struct error *err)
{
    const struct bundle *bundle = download->bundle;
    AUTO(fd_list_close) struct fd_list seed = {0};
    struct fd_list all = {0};
    json_t *wanted = json_array();

    for (size_t i = 0; i < bundle->count; i++) {
        if (!download->missing[i])
            continue;

        int fd = local_files_open_seed(bundle, bundle->files[i].name);
        if (fd >= 0)
            seed.fds[seed.count++] = fd;
        all.fds[all.count++] = download->files.fds[i];
        json_array_append_new(wanted, json_pack("[ib]", (int)i, fd >= 0));
    }
    fd_list_extend(&all, &seed);

    AUTO_JSON *answer =
        transfer_ask(client, json_pack("{ss so}", "op", "fill", "wanted", wanted), &all, err);
    return answer ? 0 : -1;
}

static int place(int fd, int draft, const struct bundle_file *file, struct error *err)
{
    if (file_link(fd, draft, file->name, err) == 0)
        return 0;
    if (err->code != ENOENT && err->code != EXDEV && err->code != EMLINK)
        return -1;

    AUTO_CLOSE int copy = nameless_make(draft, err);
    TRY(copy);
    TRY(file_copy(fd, copy, err));
    contents_remember(copy, &file->contents);
    return file_link(copy, draft, file->name, err);
}

/* Records a file's digest, by which other pulls find it, only after it has left HOME_INCOMING, when
 * no pull will write it again. */
static int place_all(const struct download *download, int draft, struct error *err)
{
    const struct bundle *bundle = download->bundle;

    for (size_t i = 0; i < bundle->count; i++)
        TRY(place(download->files.fds[i], draft, &bundle->files[i], err));
    for (size_t i = 0; i < bundle->count; i++) {
        if (download->missing[i] && unlinkat(download->incoming, digest_of(download, i), 0) == 0)
            contents_remember(download->files.fds[i], &bundle->files[i].contents);
    }
    return 0;
}

int download_fill(const struct bundle *bundle, struct transfer_client *client, int draft,
                  struct error *err)
{
    AUTO(download_close) struct download download = {bundle, home_open(HOME_INCOMING, err)};

    TRY(download.incoming);
    sweep(download.incoming);

    /* A draft from before a power cut may lack the contents that are recorded for its files. */
    AUTO_CLOSE int templates = home_find(HOME_TEMPLATES);
    dayfly_sweep();
    template_sweep(templates);

    TRY(claim_all(&download, err));
    TRY(check_room(&download, err));
    TRY(fetch(&download, client, err));
    transfer_close(client);
    return place_all(&download, draft, err);
}

int download_sync(const struct bundle *bundle, int draft, struct error *err)
{
    for (size_t i = 0; i < bundle->count; i++) {
        AUTO_CLOSE int fd = openat(draft, bundle->files[i].name, O_RDONLY | O_CLOEXEC);

        if (fd < 0 || fsync(fd) < 0)
            return error_errno(err, "cannot store %s", bundle->files[i].name);
    }
    return fsync(draft) < 0 ? error_errno(err, "cannot store it") : 0;
}

int download_refuse(struct error *err)
{
    if (err->code == ENOSPC || err->code == EDQUOT)
        return -1;
    err->code = EBADMSG;
    err->hint[0] = '\0';
    return error_wrap(err, "it is refused");
}

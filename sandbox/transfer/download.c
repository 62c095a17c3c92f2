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
#include "base/folder.h"
#include "sandbox/template/lock.h"
#include "sandbox/transfer/local_files.h"
#include "store/nameless.h"

#define ABANDONED_AFTER_SECONDS 86400

struct arrival {
    const struct parcel *parcel;
    int incoming;
    struct fd_list files;          /* one for each of the parcel's, or -1 */
    bool lacked[PARCEL_FILES_MAX]; /* it is in HOME_INCOMING then, and locked */
};

static void arrival_close(struct arrival *arrival)
{
    fd_close(&arrival->incoming);
    fd_list_close(&arrival->files);
}

int arrival_open(struct parcel *parcel, enum parcel_kind kind, struct courier *courier,
                 struct route route, struct error *err)
{
    AUTO_CLOSE int incoming = home_open(HOME_INCOMING, err);

    TRY(incoming);
    TRY(courier_start(courier, route, false, err));

    AUTO_JSON *answer = courier_ask(courier, json_pack("{ss}", "op", "manifest"), NULL, err);
    if (!answer)
        return -1;
    TRY(parcel_read(parcel, json_object_get(answer, "parcel"), err));
    if (parcel->kind != kind)
        return error_set(err, EINVAL, "it is a %s, not a %s", parcel_kinds[parcel->kind],
                         parcel_kinds[kind]);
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

/* One from before a power cut may lack what the notes of its files say. */
static void sweep_drafts(void)
{
    AUTO_CLOSE int templates = home_find(HOME_TEMPLATES);

    dayfly_sweep();
    template_sweep(templates);
}

static const char *digest_of(const struct arrival *arrival, size_t number)
{
    return arrival->parcel->files[number].contents.index;
}

/* Another pull may be fetching the same file. Once that is done, the host has it. */
static int claim(struct arrival *arrival, size_t number, struct error *err)
{
    const char *name = digest_of(arrival, number);

    while (arrival->files.fds[number] < 0) {
        AUTO_CLOSE int fd = openat(arrival->incoming, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

        if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
            return error_errno(err, "cannot make %s", arrival->parcel->files[number].name);

        AUTO_CLOSE int present = openat(arrival->incoming, name, O_RDONLY | O_CLOEXEC);
        if ((arrival->lacked[number] = file_is_same(fd, present)))
            arrival->files.fds[number] = fd_take(&fd);
        else
            holdings_find(arrival->parcel, arrival->files.fds);
    }
    return 0;
}

static int compare_digests(const void *one, const void *other, void *arrival)
{
    return strcmp(digest_of(arrival, *(const size_t *)one),
                  digest_of(arrival, *(const size_t *)other));
}

/* In the order of their digests, so that two pulls cannot wait for each other. */
static int claim_all(struct arrival *arrival, struct error *err)
{
    size_t order[PARCEL_FILES_MAX], count = arrival->parcel->count;
    int *fds = arrival->files.fds;

    for (size_t i = 0; i < count; i++) {
        order[i] = i;
        fds[arrival->files.count++] = -1;
    }
    holdings_find(arrival->parcel, fds);
    qsort_r(order, count, sizeof *order, compare_digests, arrival);
    for (size_t i = 0; i < count; i++) {
        if (fds[order[i]] < 0 && i > 0 && compare_digests(&order[i], &order[i - 1], arrival) == 0)
            TRY(fds[order[i]] = file_reopen(fds[order[i - 1]], err));
        TRY(claim(arrival, order[i], err));
    }
    return 0;
}

/* The courier has no right to the blocks that are kept for root. */
static int check_room(const struct arrival *arrival, struct error *err)
{
    struct statvfs room;
    struct stat info;
    uint64_t needed = 0;

    for (size_t i = 0; i < arrival->parcel->count; i++) {
        uint64_t bytes = arrival->parcel->files[i].contents.pages * PAGE_BYTES;

        if (arrival->lacked[i] && fstat(arrival->files.fds[i], &info) == 0)
            needed += bytes - MIN(bytes, (uint64_t)info.st_blocks * S_BLKSIZE);
    }
    if (fstatvfs(arrival->incoming, &room) == 0 && needed > room.f_bavail * room.f_frsize)
        return error_set(err, ENOSPC, "it needs %" PRIu64 " MiB of space, and %" PRIu64 " are free",
                         howmany(needed, MIB), room.f_bavail * room.f_frsize / MIB);
    return 0;
}

/* The descriptors of the files come first, and then those of their kin. */
static int fetch(const struct arrival *arrival, struct courier *courier, struct error *err)
{
    const struct parcel *parcel = arrival->parcel;
    AUTO(fd_list_close) struct fd_list kin = {0};
    struct fd_list all = {0};
    json_t *wanted = json_array();

    for (size_t i = 0; i < parcel->count; i++) {
        if (!arrival->lacked[i])
            continue;

        int fd = holdings_open_kin(parcel, parcel->files[i].name);
        if (fd >= 0)
            kin.fds[kin.count++] = fd;
        all.fds[all.count++] = arrival->files.fds[i];
        json_array_append_new(wanted, json_pack("[ib]", (int)i, fd >= 0));
    }
    fd_list_extend(&all, &kin);

    AUTO_JSON *answer =
        courier_ask(courier, json_pack("{ss so}", "op", "fill", "wanted", wanted), &all, err);
    return answer ? 0 : -1;
}

static int place(int fd, int draft, const struct parcel_file *file, struct error *err)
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

/* A file can be found by its contents only once no pull will write it again. */
static int place_all(const struct arrival *arrival, int draft, struct error *err)
{
    const struct parcel *parcel = arrival->parcel;

    for (size_t i = 0; i < parcel->count; i++)
        TRY(place(arrival->files.fds[i], draft, &parcel->files[i], err));
    for (size_t i = 0; i < parcel->count; i++) {
        if (arrival->lacked[i] && unlinkat(arrival->incoming, digest_of(arrival, i), 0) == 0)
            contents_remember(arrival->files.fds[i], &parcel->files[i].contents);
    }
    return 0;
}

int arrival_fill(const struct parcel *parcel, struct courier *courier, int draft, struct error *err)
{
    AUTO(arrival_close) struct arrival arrival = {parcel, home_open(HOME_INCOMING, err)};

    TRY(arrival.incoming);
    sweep(arrival.incoming);
    sweep_drafts();
    TRY(claim_all(&arrival, err));
    TRY(check_room(&arrival, err));
    TRY(fetch(&arrival, courier, err));
    courier_close(courier);
    return place_all(&arrival, draft, err);
}

int arrival_sync(const struct parcel *parcel, int draft, struct error *err)
{
    for (size_t i = 0; i < parcel->count; i++) {
        AUTO_CLOSE int fd = openat(draft, parcel->files[i].name, O_RDONLY | O_CLOEXEC);

        if (fd < 0 || fsync(fd) < 0)
            return error_errno(err, "cannot store %s", parcel->files[i].name);
    }
    return fsync(draft) < 0 ? error_errno(err, "cannot store it") : 0;
}

int arrival_refuse(struct error *err)
{
    if (err->code == ENOSPC || err->code == EDQUOT)
        return -1;
    err->code = EBADMSG;
    err->hint[0] = '\0';
    return error_wrap(err, "it is refused");
}

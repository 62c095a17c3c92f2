#include "vmm/diff.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "base/io.h"
#include "vmm/paths.h"

/* Without a log, any page that is in memory may have changed; and on a host that swaps, any page.
 */
static void guess_changes(const struct guest_memory *memory, struct bitmap *pages)
{
    struct sysinfo host;
    bool swaps = sysinfo(&host) < 0 || host.totalswap > 0;
    uint8_t resident[4 * KIB];

    for (uint64_t first = 0; first < pages->bits; first += sizeof resident) {
        uint64_t count = MIN(sizeof resident, pages->bits - first);
        bool known =
            !swaps && mincore(memory->host + first * PAGE_BYTES, count * PAGE_BYTES, resident) == 0;

        for (uint64_t i = 0; i < count; i++) {
            if (!known || resident[i] & 1)
                bitmap_set(pages, first + i, first + i + 1);
        }
    }
}

static int write_pages(int fd, const struct guest_memory *memory, const struct bitmap *pages,
                       struct error *err)
{
    if (ftruncate(fd, (off_t)memory->size) < 0)
        return error_errno(err, "cannot size the diff");
    for (uint64_t page = 0, end; page < pages->bits; page = end) {
        uint64_t start = page * PAGE_BYTES;

        end = bitmap_run_end(pages, page, pages->bits);
        if (bitmap_test(pages, page) &&
            io_pwrite(fd, memory->host + start, end * PAGE_BYTES - start, start) < 0)
            return error_errno(err, "cannot write the diff");
    }
    return 0;
}

/* A write lease proves that nothing else has the file open or mapped, and holds newcomers off. */
static bool take_over(const char *path, struct draft *file)
{
    struct error ignored;
    AUTO_CLOSE int fd = path_open(path, O_RDWR, &ignored);

    if (fd < 0 || fcntl(fd, F_SETLEASE, F_WRLCK) < 0)
        return false;
    draft_close(file);
    file->fd = fd_take(&fd);
    return true;
}

int diff_write(const char *path, struct draft *file, const struct guest_memory *memory,
               const struct tracker *tracker, struct error *err)
{
    AUTO(bitmap_close) struct bitmap pages = {0};
    struct stat info;
    bool has_base = !path_is_descriptor(path) && stat(path, &info) == 0 &&
                    (uint64_t)info.st_size == memory->size;

    TRY(bitmap_open(&pages, memory->size / PAGE_BYTES, err));
    if (has_base && !take_over(path, file))
        bitmap_set(&pages, 0, pages.bits); /* a new file must stand for both */
    else if (tracker->memory)
        bitmap_merge(&pages, &tracker->owed_to_image);
    else
        guess_changes(memory, &pages);
    return write_pages(file->fd, memory, &pages, err);
}

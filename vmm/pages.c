#include "vmm/pages.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "base/io.h"

/* A page counts as touched if it is resident. If the host could have swapped one out, all do. */
void pages_find_touched(const struct guest_memory *memory, struct bitmap *pages)
{
    struct sysinfo host;
    bool swaps = !memory->huge && (sysinfo(&host) < 0 || host.totalswap > 0);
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

int pages_write(int fd, const struct guest_memory *memory, const struct bitmap *pages,
                struct error *err)
{
    if (ftruncate(fd, (off_t)memory->size) < 0)
        return error_errno(err, "cannot size the memory file");
    for (uint64_t page = 0, end; page < pages->bits; page = end) {
        uint64_t start = page * PAGE_BYTES;

        end = bitmap_run_end(pages, page, pages->bits);
        if (bitmap_test(pages, page) &&
            io_pwrite(fd, memory->host + start, end * PAGE_BYTES - start, start) < 0)
            return error_errno(err, "cannot write the memory file");
    }
    return 0;
}

#include "vmm/huge_pages.h"

#include <inttypes.h>
#include <linux/mman.h>
#include <sys/mman.h>

#include "base/log.h"

/* The pool must have this much free, since less would not even hold a kernel. */
#define POOL_MIN (32 * MIB)

static void *map(uint64_t size, int flags)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_HUGE_2MB | flags, -1, 0);
}

static int try_to_reserve(uint64_t size)
{
    void *memory = map(size, 0);

    return memory == MAP_FAILED ? -1 : munmap(memory, size);
}

uint8_t *huge_pages_map(uint64_t size, struct error *err)
{
    void *memory = try_to_reserve(MIN(size, POOL_MIN)) < 0 ? MAP_FAILED : map(size, MAP_NORESERVE);

    if (memory == MAP_FAILED) {
        error_record_errno(err, "cannot map %" PRIu64 " MiB of huge pages", size / MIB);
        error_record_hint(err, "raise the sysctl vm.nr_hugepages");
        return NULL;
    }
    if (try_to_reserve(size) < 0)
        log_warning("the host has too few free huge pages for all of the guest's memory");
    return memory;
}

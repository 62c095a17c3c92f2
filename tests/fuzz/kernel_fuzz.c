/* Fuzzes the kernel loader. A loaded image must have its entry point inside its own memory, and
 * must leave the memory below it unchanged. */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fakes/driver.h"
#include "tests/unit/fakes/kernels.h"
#include "vmm/x86/kernel.h"
#include "vmm/x86/layout.h"

static struct driver guest;

void fuzz_start(void)
{
    struct fake_elf elf = fake_elf();
    struct fake_bzimage image = fake_bzimage();
    struct error err;

    driver_open(&guest, 4 * MIB);
    MUST(bitmap_open(&guest.memory.dirty, guest.memory.size / PAGE_BYTES, &err) == 0);
    fuzz_seed(&elf, sizeof elf);
    fuzz_seed(&image, sizeof image);
}

void fuzz_one(struct input input)
{
    AUTO_CLOSE int fd = file_holding(input.data, input.size);
    uint64_t low_pages = LAYOUT_KERNEL / PAGE_BYTES;
    struct kernel kernel;
    struct error err;

    if (kernel_load(&kernel, fd, &guest.memory, &err) == 0)
        MUST(kernel.entry >= LAYOUT_KERNEL && kernel.entry < kernel.end &&
             kernel.end <= guest.memory.size);
    MUST(!bitmap_test(&guest.memory.dirty, 0) &&
         bitmap_run_end(&guest.memory.dirty, 0, low_pages) == low_pages);
}

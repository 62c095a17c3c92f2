/* Loading a kernel, and what it is told at boot. */
#include "vmm/x86/kernel.h"

#include <fcntl.h>

#include "base/text.h"
#include "tests/unit/fakes/driver.h"
#include "tests/unit/fakes/kernels.h"
#include "tests/unit/test.h"
#include "vmm/x86/boot.h"
#include "vmm/x86/layout.h"

#define MEMORY (8 * MIB)

static struct driver guest;
static struct kernel kernel;

static int load(const void *file, size_t size)
{
    AUTO_CLOSE int fd = file_holding(file, size);

    if (!guest.memory.host)
        driver_open(&guest, MEMORY);
    return kernel_load(&kernel, fd, &guest.memory, &err);
}

TEST(an_elf_is_loaded_at_its_physical_address)
{
    struct fake_elf elf = fake_elf();

    assert_ok(load(&elf, sizeof elf));
    ck_assert_str_eq(driver_at(&guest, kernel.entry), FAKE_KERNEL_CODE);
    ck_assert_uint_eq(kernel.end, FAKE_KERNEL_ADDRESS + FAKE_KERNEL_SPAN);
}

TEST(a_bzimage_is_entered_at_its_64_bit_entry_point)
{
    struct fake_bzimage image = fake_bzimage();

    assert_ok(load(&image, sizeof image));
    ck_assert_str_eq(driver_at(&guest, kernel.entry), FAKE_KERNEL_CODE);
    ck_assert_uint_eq(kernel.end, FAKE_KERNEL_ADDRESS + FAKE_KERNEL_SPAN);
}

TEST(a_file_that_is_no_kernel_is_called_so)
{
    assert_fails(load("", 0), ENOEXEC, "not a kernel");
    assert_fails(load("#!/bin/sh\n", 10), ENOEXEC, "not a kernel");
}

/* A bzImage gives its size only in units of 16 bytes. */
TEST(a_cut_kernel_is_called_cut)
{
    struct fake_elf elf = fake_elf();
    struct fake_bzimage image = fake_bzimage();

    for (size_t size = SELFMAG; size < sizeof elf; size++)
        assert_fails(load(&elf, size), ENOEXEC, "cut short");
    for (size_t size = offsetof(struct fake_bzimage, setup); size <= sizeof image - 16; size++)
        assert_fails(load(&image, size), ENOEXEC, "cut short");
}

struct damage {
    size_t offset, size;
    uint64_t value;
    int code;
    const char *message;
};

#define MEMBER(type, member) offsetof(type, member), sizeof(((type *)NULL)->member)
#define IN_ELF(member) MEMBER(struct fake_elf, member)
#define IN_SETUP(member) MEMBER(struct fake_bzimage, header.member)

static void assert_damage_is_refused(void *file, size_t size, const struct damage *damage)
{
    assert_ok(load(file, size));
    memcpy((char *)file + damage->offset, &damage->value, damage->size);
    assert_fails(load(file, size), damage->code, damage->message);
}

static const struct damage elf_damage[] = {
    {IN_ELF(header.e_machine), EM_AARCH64, ENOEXEC, "not an x86-64 kernel"},
    {IN_ELF(header.e_type), ET_DYN, ENOEXEC, "not an x86-64 kernel"},
    {IN_ELF(header.e_phnum), KERNEL_SEGMENTS_MAX + 1, ENOEXEC, "not an x86-64 kernel"},
    {IN_ELF(header.e_phoff), UINT64_MAX, ENOEXEC, "cut short"},
    {IN_ELF(header.e_entry), FAKE_KERNEL_ADDRESS - 1, ENOEXEC, "entry point"},
    {IN_ELF(header.e_entry), FAKE_KERNEL_ADDRESS + 32, ENOEXEC, "entry point"},
    {IN_ELF(segments[1].p_type), PT_INTERP, ENOEXEC, "a program, not a kernel"},
    {IN_ELF(segments[0].p_offset), UINT64_MAX - 8, ENOEXEC, "cut short"},
    {IN_ELF(segments[0].p_paddr), LAYOUT_ACPI, ENOEXEC, "where none can go"},
    {IN_ELF(segments[0].p_paddr), UINT64_MAX - 8, ENOEXEC, "where none can go"},
    {IN_ELF(segments[0].p_memsz), UINT64_MAX, ENOEXEC, "where none can go"},
    {IN_ELF(segments[0].p_memsz), MEMORY, ENOMEM, "more than 10 MiB"},
};

TEST_EACH(a_damaged_elf_is_refused, elf_damage)
{
    struct fake_elf elf = fake_elf();

    assert_damage_is_refused(&elf, sizeof elf, &elf_damage[row]);
}

static const struct damage setup_damage[] = {
    {IN_SETUP(version), 0x020b, ENOEXEC, "no 64-bit entry point"},
    {IN_SETUP(xloadflags), 0, ENOEXEC, "no 64-bit entry point"},
    {IN_SETUP(setup_sects), UINT8_MAX, ENOEXEC, "cut short"},
    {IN_SETUP(pref_address), 0, ENOEXEC, "where none can go"},
    {IN_SETUP(pref_address), UINT64_MAX, ENOEXEC, "where none can go"},
    {IN_SETUP(init_size), MEMORY, ENOMEM, "more than 10 MiB"},
};

TEST_EACH(a_damaged_bzimage_is_refused, setup_damage)
{
    struct fake_bzimage image = fake_bzimage();

    assert_damage_is_refused(&image, sizeof image, &setup_damage[row]);
}

static int boot(uint64_t memory_size, size_t initrd_size)
{
    static const struct config config = {.kernel_path = "kernel", .initrd_path = "initrd"};
    static char initrd[MEMORY];
    struct fake_bzimage image = fake_bzimage();
    uint64_t entry;

    text_copy(initrd, sizeof initrd, "the initrd");
    assert_ok(file_replace(AT_FDCWD, "kernel", &image, sizeof image, &err));
    assert_ok(file_replace(AT_FDCWD, "initrd", initrd, initrd_size, &err));
    driver_open(&guest, memory_size);
    return boot_load(&guest.memory, &config, "quiet", &entry, &err);
}

static const struct boot_params *params(void)
{
    return driver_at(&guest, LAYOUT_BOOT_PARAMS);
}

TEST(the_initrd_goes_above_the_kernel_or_not_at_all)
{
    size_t room = MEMORY - FAKE_KERNEL_ADDRESS - FAKE_KERNEL_SPAN;

    assert_ok(boot(MEMORY, room - PAGE_BYTES));
    ck_assert_uint_ge(params()->hdr.ramdisk_image, FAKE_KERNEL_ADDRESS + FAKE_KERNEL_SPAN);
    ck_assert_str_eq(driver_at(&guest, params()->hdr.ramdisk_image), "the initrd");
    assert_fails(boot(MEMORY, room + 1), ENOMEM, "does not fit");
}

TEST(memory_past_the_hole_is_listed_above_4_gib)
{
    test_allow_memory(3 * GIB);
    assert_ok(boot(3 * GIB + MIB, 16));

    struct boot_e820_entry low = params()->e820_table[params()->e820_entries - 2];
    struct boot_e820_entry high = params()->e820_table[params()->e820_entries - 1];
    ck_assert(low.addr + low.size == 3 * GIB && high.addr == 4 * GIB && high.size == MIB);
    ck_assert_uint_le(params()->hdr.ramdisk_image, INT32_MAX - 16);
}

TEST(the_kernel_finds_its_command_line)
{
    assert_ok(boot(MEMORY, 16));
    ck_assert_str_eq(driver_at(&guest, params()->hdr.cmd_line_ptr), "quiet");
}

#include "vmm/x86/boot.h"

#include <asm/e820.h>
#include <asm/processor-flags.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/io.h"
#include "vmm/paths.h"
#include "vmm/vm.h"
#include "vmm/x86/kernel.h"
#include "vmm/x86/layout.h"
#include "vmm/x86/msr.h"

#define LOADER_UNKNOWN 0xff

/* The TSC starts well above zero. Older hosts treat a restored TSC that is within a second of zero
 * as a request to stay at zero. */
#define TSC_AT_BOOT (UINT64_C(1) << 36)

#define EFER_LONG_MODE 0x500 /* enabled and active */
#define PAGE_PRESENT_WRITABLE 0x03
#define PAGE_LARGE 0x80
#define TABLE_ENTRIES 512

static int load_kernel(struct kernel *kernel, const char *path, struct guest_memory *memory,
                       struct error *err)
{
    AUTO_CLOSE int fd = path_open(path, O_RDONLY, err);

    if (fd < 0 || kernel_load(kernel, fd, memory, err) < 0)
        return error_wrap(err, "kernel %s", path);
    return 0;
}

/* Loads the initrd at the highest address that the kernel can reach. */
static int load_initrd(struct kernel *kernel, const char *path, struct guest_memory *memory,
                       struct error *err)
{
    uint64_t top = MIN(memory_low_size(memory), kernel->header.initrd_addr_max + UINT64_C(1));
    AUTO_CLOSE int fd = path_open(path, O_RDONLY, err);
    uint64_t size;

    TRY(fd);
    TRY(file_size(fd, &size, err));
    if (size >= top || ALIGN_DOWN(top - size - 1, PAGE_BYTES) < kernel->end) {
        error_record(err, ENOMEM, "it does not fit in memory beside the kernel");
        return error_hint(err, "raise \"mem_size_mib\"");
    }

    uint64_t address = ALIGN_DOWN(top - size - 1, PAGE_BYTES);
    if (io_pread(fd, memory_translate(memory, address, size, ACCESS_WRITE), size, 0) < 0)
        return error_errno(err, "cannot read it");
    kernel->header.ramdisk_image = (uint32_t)address;
    kernel->header.ramdisk_size = (uint32_t)size;
    return 0;
}

static void write_boot_params(struct guest_memory *memory, const struct kernel *kernel)
{
    struct boot_params *params =
        memory_translate(memory, LAYOUT_BOOT_PARAMS, sizeof *params, ACCESS_WRITE);
    uint64_t low = memory_low_size(memory);
    const struct boot_e820_entry map[] = {
        {0, LAYOUT_RESERVED, E820_RAM},
        {LAYOUT_RESERVED, LAYOUT_KERNEL - LAYOUT_RESERVED, E820_RESERVED},
        {LAYOUT_KERNEL, low - LAYOUT_KERNEL, E820_RAM},
        {MEMORY_HOLE_END, memory->size - low, E820_RAM},
    };

    params->hdr = kernel->header;
    params->hdr.type_of_loader = LOADER_UNKNOWN;
    params->hdr.cmd_line_ptr = LAYOUT_COMMAND_LINE;
    params->acpi_rsdp_addr = LAYOUT_ACPI;
    params->e820_entries = ARRAY_LEN(map) - (memory->size == low);
    memcpy(params->e820_table, map, params->e820_entries * sizeof *map);
}

/* Without "reboot=k", Linux on hardware-reduced ACPI reboots by jumping into the firmware. */
static void write_reset_vector(struct guest_memory *memory)
{
    static const uint8_t code[] = {
        0xb0, KEYBOARD_RESET, /* mov $KEYBOARD_RESET, %al */
        0xe6, PORT_KEYBOARD,  /* out %al, $PORT_KEYBOARD */
    };

    memcpy(memory_translate(memory, LAYOUT_RESET_VECTOR, sizeof code, ACCESS_WRITE), code,
           sizeof code);
}

int boot_load(struct guest_memory *memory, const struct config *config, const char *command_line,
              uint64_t *entry, struct error *err)
{
    size_t size = strlen(command_line) + 1;
    struct kernel kernel;

    TRY(load_kernel(&kernel, config->kernel_path, memory, err));
    if (config->initrd_path && load_initrd(&kernel, config->initrd_path, memory, err) < 0)
        return error_wrap(err, "initrd %s", config->initrd_path);
    memcpy(memory_translate(memory, LAYOUT_COMMAND_LINE, size, ACCESS_WRITE), command_line, size);
    write_boot_params(memory, &kernel);
    write_reset_vector(memory);
    *entry = kernel.entry;
    return 0;
}

int boot_prepare_vcpu(int vcpu, struct error *err)
{
    const struct kvm_msr_entry settings[] = {
        {.index = MSR_TSC, .data = TSC_AT_BOOT},
        {.index = MSR_MISC_ENABLE, .data = MISC_ENABLE_FAST_STRINGS},
        {.index = MSR_MTRR_DEFAULT_TYPE, .data = MTRR_ENABLED_WRITE_BACK},
    };

    return msrs_write(vcpu, settings, ARRAY_LEN(settings), err);
}

static void write_page_tables(struct guest_memory *memory)
{
    uint64_t(*tables)[TABLE_ENTRIES] =
        memory_translate(memory, LAYOUT_PAGE_TABLES, 6 * PAGE_BYTES, ACCESS_WRITE);

    tables[0][0] = (LAYOUT_PAGE_TABLES + PAGE_BYTES) | PAGE_PRESENT_WRITABLE;
    for (uint64_t gib = 0; gib < 4; gib++) {
        tables[1][gib] = (LAYOUT_PAGE_TABLES + (2 + gib) * PAGE_BYTES) | PAGE_PRESENT_WRITABLE;
        for (uint64_t i = 0; i < TABLE_ENTRIES; i++)
            tables[2 + gib][i] = (gib * GIB + i * 2 * MIB) | PAGE_PRESENT_WRITABLE | PAGE_LARGE;
    }
}

int boot_enter(int vcpu, struct guest_memory *memory, uint64_t entry, struct error *err)
{
    /* The protocol asks for flat code at selector 0x10, and flat data at 0x18. */
    static const uint64_t gdt[] = {0, 0, 0x00af9b000000ffff, 0x00cf93000000ffff};
    static const struct kvm_segment code = {
        .limit = UINT32_MAX, .selector = 0x10, .type = 0xb, .present = 1, .s = 1, .l = 1, .g = 1};
    static const struct kvm_segment data = {
        .limit = UINT32_MAX, .selector = 0x18, .type = 0x3, .present = 1, .s = 1, .db = 1, .g = 1};
    struct kvm_regs registers = {.rip = entry,
                                 .rsi = LAYOUT_BOOT_PARAMS,
                                 .rsp = LAYOUT_STACK_TOP,
                                 .rflags = X86_EFLAGS_FIXED};
    struct kvm_sregs special;

    memcpy(memory_translate(memory, LAYOUT_GDT, sizeof gdt, ACCESS_WRITE), gdt, sizeof gdt);
    write_page_tables(memory);

    TRY(KVM_CALL(vcpu, KVM_GET_SREGS, &special, err));
    special.gdt = (struct kvm_dtable){.base = LAYOUT_GDT, .limit = sizeof gdt - 1};
    special.idt = (struct kvm_dtable){0};
    special.cs = code;
    special.ds = special.es = special.fs = special.gs = special.ss = data;
    special.cr0 = X86_CR0_PE | X86_CR0_ET | X86_CR0_PG;
    special.cr3 = LAYOUT_PAGE_TABLES;
    special.cr4 = X86_CR4_PAE;
    special.efer = EFER_LONG_MODE;
    TRY(KVM_CALL(vcpu, KVM_SET_SREGS, &special, err));
    return KVM_CALL(vcpu, KVM_SET_REGS, &registers, err);
}

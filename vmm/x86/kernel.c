#include "vmm/x86/kernel.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/io.h"
#include "vmm/x86/layout.h"

#define BOOT_FLAG 0xaa55
#define SETUP_MAGIC 0x53726448 /* "HdrS" */
#define PROTOCOL_64_BIT 0x020c
#define SECTOR_SIZE 512
#define ENTRY_64_BIT_OFFSET 0x200

struct source {
    int fd;
    uint64_t size;
};

static int read_part(const struct source *source, void *out, uint64_t offset, uint64_t size,
                     struct error *err)
{
    if (offset > source->size || size > source->size - offset)
        return error_set(err, ENOEXEC, "it is cut short");
    return io_pread(source->fd, out, size, offset) < 0 ? error_errno(err, "cannot read it") : 0;
}

/* Checks and records that the kernel uses `size` bytes at `address`. Returns a pointer to them. */
static void *claim(struct kernel *kernel, struct guest_memory *memory, uint64_t address,
                   uint64_t size, struct error *err)
{
    if (address < LAYOUT_KERNEL || address >= MEMORY_HOLE_START || size > MEMORY_HOLE_START) {
        error_record(err, ENOEXEC, "it asks for memory at %#" PRIx64 ", where none can go",
                     address);
        return NULL;
    }

    void *place = memory_translate(memory, address, size, ACCESS_WRITE);
    if (!place) {
        error_record(err, ENOMEM, "it needs more than %" PRIu64 " MiB of memory",
                     (address + size) / MIB);
        error_record_hint(err, "raise \"mem_size_mib\"");
    }
    kernel->end = MAX(kernel->end, address + size);
    return place;
}

static int load_elf(struct kernel *kernel, const struct source *source, struct guest_memory *memory,
                    struct error *err)
{
    Elf64_Phdr segments[KERNEL_SEGMENTS_MAX];
    Elf64_Ehdr elf;
    bool entry_loaded = false;

    TRY(read_part(source, &elf, 0, sizeof elf, err));
    if (elf.e_ident[EI_CLASS] != ELFCLASS64 || elf.e_machine != EM_X86_64 ||
        elf.e_type != ET_EXEC || elf.e_phentsize != sizeof *segments ||
        elf.e_phnum > KERNEL_SEGMENTS_MAX)
        return error_set(err, ENOEXEC, "it is an ELF file, but not an x86-64 kernel");
    TRY(read_part(source, segments, elf.e_phoff, elf.e_phnum * sizeof *segments, err));

    for (const Elf64_Phdr *segment = segments; segment < segments + elf.e_phnum; segment++) {
        uint64_t size = MAX(segment->p_memsz, segment->p_filesz);

        /* Only a program for user space asks for an interpreter or thread-local storage. */
        if (segment->p_type == PT_INTERP || segment->p_type == PT_TLS)
            return error_set(err, ENOEXEC, "it is a program, not a kernel");
        if (segment->p_type != PT_LOAD || size == 0)
            continue;

        void *place = claim(kernel, memory, segment->p_paddr, size, err);
        if (!place)
            return -1;
        TRY(read_part(source, place, segment->p_offset, segment->p_filesz, err));
        entry_loaded |= elf.e_entry - segment->p_paddr < segment->p_filesz;
    }
    if (!entry_loaded)
        return error_set(err, ENOEXEC, "its entry point lies outside it");

    kernel->entry = elf.e_entry;
    kernel->header = (struct setup_header){.boot_flag = BOOT_FLAG,
                                           .header = SETUP_MAGIC,
                                           .version = PROTOCOL_64_BIT,
                                           .initrd_addr_max = INT32_MAX};
    return 0;
}

static int load_bzimage(struct kernel *kernel, const struct source *source,
                        struct guest_memory *memory, struct error *err)
{
    const struct setup_header *header = &kernel->header;
    uint64_t start = ((header->setup_sects ? header->setup_sects : 4) + UINT64_C(1)) * SECTOR_SIZE;
    uint64_t paragraphs = header->syssize;

    if (header->version < PROTOCOL_64_BIT || !(header->xloadflags & XLF_KERNEL_64))
        return error_set(err, ENOEXEC, "it is a bzImage with no 64-bit entry point");
    if (source->size <= start + ENTRY_64_BIT_OFFSET ||
        howmany(source->size - start, 16) < paragraphs)
        return error_set(err, ENOEXEC, "it is cut short");

    uint64_t size = source->size - start;
    void *place = claim(kernel, memory, header->pref_address, MAX(size, header->init_size), err);
    if (!place)
        return -1;
    kernel->entry = header->pref_address + ENTRY_64_BIT_OFFSET;
    return read_part(source, place, start, size, err);
}

int kernel_load(struct kernel *kernel, int fd, struct guest_memory *memory, struct error *err)
{
    struct source source = {.fd = fd};
    struct boot_params first = {0};

    TRY(file_size(fd, &source.size, err));
    TRY(read_part(&source, &first, 0, MIN(source.size, sizeof first), err));
    *kernel = (struct kernel){.header = first.hdr};

    if (memcmp(&first, ELFMAG, SELFMAG) == 0)
        return load_elf(kernel, &source, memory, err);
    if (first.hdr.boot_flag == BOOT_FLAG && first.hdr.header == SETUP_MAGIC)
        return load_bzimage(kernel, &source, memory, err);
    return error_set(err, ENOEXEC, "it is not a kernel: neither a bzImage nor an ELF vmlinux");
}

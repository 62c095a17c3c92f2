#include "tests/unit/fakes/kernels.h"

struct fake_elf fake_elf(void)
{
    return (struct fake_elf){
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB},
                   .e_type = ET_EXEC,
                   .e_machine = EM_X86_64,
                   .e_entry = FAKE_KERNEL_ADDRESS,
                   .e_phoff = offsetof(struct fake_elf, segments),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 2},
        .segments = {{.p_type = PT_LOAD,
                      .p_offset = offsetof(struct fake_elf, code),
                      .p_vaddr = 0xffffffff81000000,
                      .p_paddr = FAKE_KERNEL_ADDRESS,
                      .p_filesz = sizeof(struct fake_elf) - offsetof(struct fake_elf, code),
                      .p_memsz = FAKE_KERNEL_SPAN},
                     {.p_type = PT_NOTE, .p_filesz = 16}},
        .code = FAKE_KERNEL_CODE,
    };
}

struct fake_bzimage fake_bzimage(void)
{
    size_t size = sizeof(struct fake_bzimage) - offsetof(struct fake_bzimage, entry_32_bit);

    return (struct fake_bzimage){
        .header = {.setup_sects = 1,
                   .syssize = (uint32_t)size / 16,
                   .boot_flag = 0xaa55,
                   .header = 0x53726448,
                   .version = 0x020f,
                   .initrd_addr_max = INT32_MAX,
                   .xloadflags = XLF_KERNEL_64,
                   .pref_address = FAKE_KERNEL_ADDRESS,
                   .init_size = FAKE_KERNEL_SPAN},
        .code = FAKE_KERNEL_CODE,
    };
}

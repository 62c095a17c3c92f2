/* The smallest files that pass for kernels. */
#pragma once

#include <asm/bootparam.h>
#include <elf.h>

#include "base/macros.h"

#define FAKE_KERNEL_ADDRESS (2 * MIB)
#define FAKE_KERNEL_SPAN (64 * KIB) /* of the memory that each asks for */
#define FAKE_KERNEL_CODE "the kernel's code"

struct fake_elf {
    Elf64_Ehdr header;
    Elf64_Phdr segments[2]; /* the code, and a note */
    char code[32];
};

struct __attribute__((packed)) fake_bzimage {
    char boot_sector[offsetof(struct boot_params, hdr)];
    struct setup_header header;
    char setup[1024 - offsetof(struct boot_params, hdr) - sizeof(struct setup_header)];
    char entry_32_bit[0x200];
    char code[32];
};

struct fake_elf fake_elf(void);
struct fake_bzimage fake_bzimage(void);

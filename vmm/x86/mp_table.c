#include "vmm/x86/mp_table.h"

#include <linux/kvm.h>
#include <string.h>

#include "vmm/x86/firmware.h"
#include "vmm/x86/layout.h"

#define REVISION 4
#define LAPIC_VERSION 0x14
#define IOAPIC_VERSION 0x11
#define EVERY_LAPIC 0xff

#define FLAG_ENABLED 1
#define FLAG_BOOT_PROCESSOR 2
#define FEATURES_FPU_APIC 0x201
#define FAMILY_6 0x600

enum entry_type {
    ENTRY_PROCESSOR,
    ENTRY_BUS,
    ENTRY_IOAPIC,
    ENTRY_INTERRUPT,
    ENTRY_LOCAL_INTERRUPT,
};

enum interrupt_type {
    INTERRUPT_VECTORED,
    INTERRUPT_NMI,
    INTERRUPT_FROM_PIC = 3,
};

struct PACKED floating_pointer {
    char signature[4];
    uint32_t table;
    uint8_t paragraphs, revision, checksum, features[5];
};

struct PACKED table_header {
    char signature[4];
    uint16_t length;
    uint8_t revision, checksum;
    char oem[8], product[12];
    uint32_t oem_table;
    uint16_t oem_table_size, entry_count;
    uint32_t lapic, extensions;
};

struct PACKED processor {
    uint8_t type, id, version, flags;
    uint32_t signature, features, reserved[2];
};

struct PACKED bus {
    uint8_t type, id;
    char name[6];
};

struct PACKED ioapic {
    uint8_t type, id, version, flags;
    uint32_t address;
};

/* With no flags, an interrupt has its bus's defaults: edge-triggered and active high. */
struct PACKED interrupt {
    uint8_t type, kind;
    uint16_t flags;
    uint8_t bus, line, controller, pin;
};

static void append(struct table_header *header, const void *entry, size_t size)
{
    memcpy((uint8_t *)header + header->length, entry, size);
    header->length += (uint16_t)size;
    header->entry_count++;
}

#define APPEND(header, type, ...) append(header, &(type){__VA_ARGS__}, sizeof(type))

void mp_table_write(struct guest_memory *memory, unsigned vcpu_count)
{
    struct floating_pointer *pointer = memory_translate(memory, LAYOUT_MP_TABLE, KIB, ACCESS_WRITE);
    struct table_header *header = (struct table_header *)(pointer + 1);
    uint8_t ioapic = (uint8_t)vcpu_count; /* its id follows the processors' */

    *header = (struct table_header){"PCMP",
                                    sizeof *header,
                                    REVISION,
                                    .oem = "DAYFLY  ",
                                    .product = "MICROVM     ",
                                    .lapic = LAYOUT_LAPIC};
    for (unsigned i = 0; i < vcpu_count; i++)
        APPEND(header, struct processor, ENTRY_PROCESSOR, (uint8_t)i, LAPIC_VERSION,
               FLAG_ENABLED | (i == 0 ? FLAG_BOOT_PROCESSOR : 0), FAMILY_6, FEATURES_FPU_APIC);
    APPEND(header, struct bus, ENTRY_BUS, 0, "ISA   ");
    APPEND(header, struct ioapic, ENTRY_IOAPIC, ioapic, IOAPIC_VERSION, FLAG_ENABLED,
           LAYOUT_IOAPIC);
    for (uint8_t line = 0; line < KVM_IOAPIC_NUM_PINS; line++)
        APPEND(header, struct interrupt, ENTRY_INTERRUPT, INTERRUPT_VECTORED, .line = line,
               .controller = ioapic, .pin = line);
    APPEND(header, struct interrupt, ENTRY_LOCAL_INTERRUPT, INTERRUPT_FROM_PIC);
    APPEND(header, struct interrupt, ENTRY_LOCAL_INTERRUPT, INTERRUPT_NMI,
           .controller = EVERY_LAPIC, .pin = 1);
    header->checksum = firmware_checksum(header, header->length);

    *pointer = (struct floating_pointer){"_MP_", LAYOUT_MP_TABLE + sizeof *pointer, 1, REVISION};
    pointer->checksum = firmware_checksum(pointer, sizeof *pointer);
}

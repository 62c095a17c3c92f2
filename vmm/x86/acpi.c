#include "vmm/x86/acpi.h"

#include <string.h>

#include "base/text.h"
#include "virtio/mmio.h"
#include "vmm/serial.h"
#include "vmm/x86/aml.h"
#include "vmm/x86/firmware.h"
#include "vmm/x86/layout.h"

#define OEM "DAYFLY"

#define FADT_NO_VGA (1 << 2)
#define FADT_NO_CMOS_CLOCK (1 << 5)
#define FADT_NO_POWER_BUTTON (1 << 4)
#define FADT_NO_SLEEP_BUTTON (1 << 5)
#define FADT_HAS_RESET (1 << 10)
#define FADT_HARDWARE_REDUCED (1 << 20)
#define NOTIFY_CHANGED 0x80

struct PACKED root_pointer {
    char signature[8];
    uint8_t checksum;
    char oem[6];
    uint8_t revision;
    uint32_t rsdt, length;
    uint64_t xsdt;
    uint8_t extended_checksum, reserved[3];
};

struct PACKED table_header {
    char signature[4];
    uint32_t length;
    uint8_t revision, checksum;
    char oem[6], oem_table[8];
    uint32_t oem_revision;
    char creator[4];
    uint32_t creator_revision;
};

struct PACKED generic_address {
    uint8_t space, bit_width, bit_offset, access_size;
    uint64_t address;
};

#define BYTE_PORT(port) ((struct generic_address){1, 8, 0, 1, port})

struct PACKED fadt_body {
    uint8_t legacy_hardware[73];
    uint16_t boot_flags;
    uint8_t reserved;
    uint32_t flags;
    struct generic_address reset;
    uint8_t reset_value;
    uint16_t arm_flags;
    uint8_t minor_version;
    uint64_t facs, dsdt;
    struct generic_address legacy_registers[8];
    struct generic_address sleep_control, sleep_status;
    char hypervisor[8];
};
_Static_assert(sizeof(struct table_header) + sizeof(struct fadt_body) == 276, "revision 6");

struct tables {
    uint8_t *area;
    size_t used;
};

/* Returns the table's address in the guest. */
static uint64_t add_table(struct tables *tables, const char *signature, uint8_t revision,
                          const void *body, size_t size)
{
    size_t start = ALIGN_UP(tables->used, 16);
    struct table_header *header = (struct table_header *)(tables->area + start);

    *header = (struct table_header){.length = (uint32_t)(sizeof *header + size),
                                    .revision = revision,
                                    .oem = OEM,
                                    .oem_table = "MICROVM ",
                                    .creator = "DFLY"};
    memcpy(header->signature, signature, sizeof header->signature);
    memcpy(header + 1, body, size);
    header->checksum = firmware_checksum(header, header->length);
    tables->used = start + header->length;
    return LAYOUT_ACPI + start;
}

static void describe_device(struct aml *aml, const char *name, const char *hardware_id,
                            unsigned number, struct aml_resources resources)
{
    size_t device = aml_begin_device(aml, name, hardware_id);

    aml_name(aml, "_UID");
    aml_integer(aml, number);
    aml_resources(aml, resources);
    aml_end(aml, device);
}

static void describe_pair(struct aml *aml, const char *name, uint32_t first, uint32_t second)
{
    aml_name(aml, name);

    size_t package = aml_begin(aml, AML_PACKAGE);
    aml_byte(aml, 2);
    aml_integer(aml, first);
    aml_integer(aml, second);
    aml_end(aml, package);
}

/* Describes the VMGenID, and the event device whose interrupt announces that it has changed. */
static void describe_generation(struct aml *aml)
{
    size_t device = aml_begin_device(aml, "VGEN", "DFLY0001");
    aml_name(aml, "_CID");
    aml_string(aml, "VM_Gen_Counter");
    aml_name(aml, "_DDN");
    aml_string(aml, "VM_Gen_Counter");
    describe_pair(aml, "ADDR", LAYOUT_GENERATION, 0);
    aml_end(aml, device);

    device = aml_begin_device(aml, "GED_", "ACPI0013");
    aml_resources(aml, (struct aml_resources){.interrupt = IRQ_GENERATION});

    size_t method = aml_begin(aml, AML_METHOD);
    aml_bytes(aml, "_EVT", 4);
    aml_byte(aml, 1 /* argument */);
    aml_byte(aml, AML_NOTIFY);
    aml_bytes(aml, "VGEN", 4);
    aml_integer(aml, NOTIFY_CHANGED);
    aml_end(aml, method);
    aml_end(aml, device);
}

static uint64_t add_dsdt(struct tables *tables, unsigned device_count, struct windows windows)
{
    struct aml aml = {0};
    size_t bus = aml_begin(&aml, AML_SCOPE);

    aml_bytes(&aml, "\\_SB_", 5);
    describe_device(&aml, "COM1", "PNP0501", 0,
                    (struct aml_resources){.ports = {PORT_SERIAL},
                                           .port_count = SERIAL_PORT_COUNT,
                                           .interrupt = IRQ_SERIAL});
    describe_device(&aml, "PANC", "QEMU0001", 0,
                    (struct aml_resources){.ports = {PORT_PANIC}, .port_count = 1});
    describe_device(&aml, "KBD_", "PNP0303", 0,
                    (struct aml_resources){.ports = {PORT_KEYBOARD_DATA, PORT_KEYBOARD},
                                           .port_count = 1,
                                           .interrupt = IRQ_KEYBOARD});
    for (unsigned i = 0; i < device_count; i++) {
        char name[5];

        text_format(name, sizeof name, "V%03u", i);
        describe_device(&aml, name, "LNRO0005", i,
                        (struct aml_resources){.address = (uint32_t)window_address(windows, i),
                                               .address_count = MMIO_WINDOW_SIZE,
                                               .interrupt = IRQ_VIRTIO + i});
    }
    describe_generation(&aml);
    aml_end(&aml, bus);
    describe_pair(&aml, "_S5_", SLEEP_STATE_OFF, 0);
    return add_table(tables, "DSDT", 2, aml.bytes, aml.size);
}

static uint64_t add_fadt(struct tables *tables, uint64_t dsdt)
{
    struct fadt_body body = {
        .boot_flags = FADT_NO_VGA | FADT_NO_CMOS_CLOCK,
        .flags =
            FADT_HARDWARE_REDUCED | FADT_HAS_RESET | FADT_NO_POWER_BUTTON | FADT_NO_SLEEP_BUTTON,
        .reset = BYTE_PORT(PORT_RESET),
        .reset_value = RESET_VALUE,
        .minor_version = 5,
        .dsdt = dsdt,
        .sleep_control = BYTE_PORT(PORT_SLEEP),
        .sleep_status = BYTE_PORT(PORT_SLEEP),
        .hypervisor = OEM,
    };

    return add_table(tables, "FACP", 6, &body, sizeof body);
}

static uint64_t add_madt(struct tables *tables, unsigned vcpu_count)
{
    struct PACKED {
        uint8_t type, length, id, reserved;
        uint32_t address, first_line;
    } ioapic = {.type = 1, .length = sizeof ioapic, .address = LAYOUT_IOAPIC};
    struct aml body = {0};

    aml_bytes(&body, (uint32_t[]){LAYOUT_LAPIC, 0 /* flags */}, 8);
    aml_bytes(&body, &ioapic, sizeof ioapic);
    for (unsigned i = 0; i < vcpu_count; i++) {
        struct PACKED {
            uint8_t type, length, processor, id;
            uint32_t enabled;
        } lapic = {0, sizeof lapic, (uint8_t)i, (uint8_t)i, 1};

        aml_bytes(&body, &lapic, sizeof lapic);
    }
    return add_table(tables, "APIC", 6, body.bytes, body.size);
}

void acpi_write_tables(struct guest_memory *memory, unsigned vcpu_count, unsigned device_count,
                       struct windows windows)
{
    struct tables tables = {
        .area = memory_translate(memory, LAYOUT_ACPI, LAYOUT_KERNEL - LAYOUT_ACPI, ACCESS_WRITE),
        .used = sizeof(struct root_pointer),
    };
    struct root_pointer *root = (struct root_pointer *)tables.area;
    uint64_t listed[2];

    listed[0] = add_fadt(&tables, add_dsdt(&tables, device_count, windows));
    listed[1] = add_madt(&tables, vcpu_count);
    *root = (struct root_pointer){.signature = "RSD PTR ",
                                  .oem = OEM,
                                  .revision = 2,
                                  .length = sizeof *root,
                                  .xsdt = add_table(&tables, "XSDT", 1, listed, sizeof listed)};
    root->checksum = firmware_checksum(root, offsetof(struct root_pointer, length));
    root->extended_checksum = firmware_checksum(root, sizeof *root);
}

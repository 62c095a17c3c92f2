/* Finds the tables as a kernel does, by the offsets that the specification gives. */
#include "vmm/x86/acpi.h"

#include "tests/unit/test.h"
#include "vmm/devices.h"
#include "vmm/x86/layout.h"

#define HEADER_SIZE 36
#define ROOT_XSDT 24
#define FADT_DSDT 140
#define MADT_ENTRIES 44

static uint8_t ram[2 * MIB];

struct table {
    const uint8_t *bytes;
    size_t size;
};

static uint64_t number_at(const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;

    memcpy(&number, bytes, size);
    return number;
}

static uint8_t sum(const uint8_t *bytes, size_t size)
{
    uint8_t total = 0;

    while (size > 0)
        total += bytes[--size];
    return total;
}

static struct table follow(const uint8_t *pointer, const char *signature)
{
    uint64_t address = number_at(pointer, 8);

    ck_assert(address >= LAYOUT_ACPI && address < LAYOUT_KERNEL);

    struct table table = {ram + address, number_at(ram + address + 4, 4)};
    ck_assert_mem_eq(table.bytes, signature, 4);
    ck_assert_uint_le(address + table.size, LAYOUT_KERNEL);
    ck_assert_uint_eq(sum(table.bytes, table.size), 0);
    return table;
}

static struct table write_tables(unsigned vcpus, unsigned devices)
{
    const uint8_t *root = ram + LAYOUT_ACPI;

    acpi_write_tables(&(struct guest_memory){ram, sizeof ram}, vcpus, devices,
                      windows_lay_out(false));
    ck_assert_mem_eq(root, "RSD PTR ", 8);
    ck_assert(sum(root, 20) == 0 && sum(root, 36) == 0);
    return follow(root + ROOT_XSDT, "XSDT");
}

static struct table find_dsdt(struct table xsdt)
{
    return follow(follow(xsdt.bytes + HEADER_SIZE, "FACP").bytes + FADT_DSDT, "DSDT");
}

static unsigned occurrences(struct table table, const void *bytes, size_t size)
{
    unsigned count = 0;

    for (size_t i = 0; i + size <= table.size; i++)
        count += memcmp(table.bytes + i, bytes, size) == 0;
    return count;
}

static const struct {
    unsigned vcpus, devices;
} machines[] = {{1, 0}, {VCPUS_MAX, DEVICES_MAX}};

TEST_EACH(every_vcpu_is_listed_and_enabled, machines)
{
    struct table xsdt = write_tables(machines[row].vcpus, machines[row].devices);
    struct table madt = follow(xsdt.bytes + HEADER_SIZE + 8, "APIC");
    unsigned listed = 0;
    size_t at = MADT_ENTRIES;

    for (; at < madt.size; at += madt.bytes[at + 1]) {
        if (madt.bytes[at] == 0)
            ck_assert(madt.bytes[at + 3] == listed++ && madt.bytes[at + 4] == 1);
    }
    ck_assert_uint_eq(at, madt.size);
    ck_assert_uint_eq(listed, machines[row].vcpus);
}

TEST_EACH(every_device_has_its_own_window_and_line, machines)
{
    struct table dsdt = find_dsdt(write_tables(machines[row].vcpus, machines[row].devices));

    ck_assert_uint_eq(occurrences(dsdt, "LNRO0005", 8), machines[row].devices);
    for (uint32_t i = 0; i < machines[row].devices; i++) {
        uint32_t window[] = {LAYOUT_VIRTIO + i * 0x1000, 0x1000};
        uint8_t line[] = {0x89, 6, 0, 3, 1, IRQ_VIRTIO + i, 0, 0, 0};

        ck_assert_uint_eq(occurrences(dsdt, window, sizeof window), 1);
        ck_assert_uint_eq(occurrences(dsdt, line, sizeof line), 1);
    }
}

static const uint8_t *block_end(const uint8_t *length)
{
    ck_assert_uint_eq(length[0] >> 6, 1);
    return length + ((length[0] & 0xf) | length[1] << 4);
}

TEST_EACH(the_lengths_of_the_devices_add_up_to_that_of_the_bus, machines)
{
    struct table dsdt = find_dsdt(write_tables(machines[row].vcpus, machines[row].devices));
    const uint8_t *bus_end = block_end(dsdt.bytes + HEADER_SIZE + 1);
    const uint8_t *at = dsdt.bytes + HEADER_SIZE + 3 + strlen("\\_SB_");

    for (; at < bus_end; at = block_end(at + 2))
        ck_assert_mem_eq(at, "\x5b\x82", 2);
    ck_assert_ptr_eq(at, bus_end);
    ck_assert_mem_eq(at, "\x08_S5_", 5);
}

#include "vmm/x86/mp_table.h"

#include "tests/unit/test.h"
#include "vmm/config.h"
#include "vmm/x86/firmware.h"
#include "vmm/x86/layout.h"

static const unsigned counts[] = {1, VCPUS_MAX};

static uint32_t number_at(const uint8_t *place, size_t size)
{
    uint32_t number = 0;

    memcpy(&number, place, size);
    return number;
}

TEST_EACH(it_lists_each_processor_and_line_within_its_kibibyte, counts)
{
    static uint8_t ram[MIB];
    unsigned of_type[5] = {0};

    mp_table_write(&(struct guest_memory){ram, sizeof ram}, counts[row]);

    const uint8_t *pointer = ram + LAYOUT_MP_TABLE, *table = ram + number_at(pointer + 4, 4);
    const uint8_t *entry = table + 44, *end = table + number_at(table + 4, 2);
    ck_assert(memcmp(pointer, "_MP_", 4) == 0 && firmware_checksum(pointer, 16) == 0);
    ck_assert(memcmp(table, "PCMP", 4) == 0 &&
              firmware_checksum(table, (size_t)(end - table)) == 0);
    for (uint32_t left = number_at(table + 34, 2); left > 0; left--, entry += *entry ? 8 : 20)
        of_type[*entry % ARRAY_LEN(of_type)]++;
    ck_assert(entry == end && end <= pointer + KIB);
    ck_assert(of_type[0] == counts[row] && of_type[2] == 1 && of_type[3] == 24);
}

#include "vmm/x86/aml.h"

#include <string.h>

#define DWORD_PREFIX 0x0c
#define STRING_PREFIX 0x0d

/* An overflow is a bug: fixed limits bound the tables' size, and a test builds the largest. */
void aml_bytes(struct aml *aml, const void *data, size_t size)
{
    if (size > AML_SIZE_MAX - aml->size)
        abort();
    memcpy(aml->bytes + aml->size, data, size);
    aml->size += size;
}

void aml_byte(struct aml *aml, uint8_t byte)
{
    aml_bytes(aml, &byte, 1);
}

void aml_integer(struct aml *aml, uint32_t value)
{
    aml_byte(aml, DWORD_PREFIX);
    aml_bytes(aml, &value, sizeof value);
}

void aml_string(struct aml *aml, const char *text)
{
    aml_byte(aml, STRING_PREFIX);
    aml_bytes(aml, text, strlen(text) + 1);
}

void aml_name(struct aml *aml, const char *name)
{
    aml_byte(aml, AML_NAME);
    aml_bytes(aml, name, 4);
}

/* Every length takes the two-byte form, which holds anything below AML_SIZE_MAX. */
size_t aml_begin(struct aml *aml, enum aml_opcode opcode)
{
    aml_bytes(aml, (uint8_t[]){opcode, 0, 0}, 3);
    return aml->size - 2;
}

void aml_end(struct aml *aml, size_t mark)
{
    size_t length = aml->size - mark;

    aml->bytes[mark] = 0x40 | (length & 0x0f);
    aml->bytes[mark + 1] = (uint8_t)(length >> 4);
}

size_t aml_begin_device(struct aml *aml, const char *name, const char *hardware_id)
{
    aml_byte(aml, AML_EXTENDED);

    size_t mark = aml_begin(aml, AML_DEVICE);
    aml_bytes(aml, name, 4);
    aml_name(aml, "_HID");
    aml_string(aml, hardware_id);
    return mark;
}

void aml_resources(struct aml *aml, struct aml_resources resources)
{
    static const uint8_t fixed_memory[] = {0x86, 9, 0, 1 /* writable */};
    static const uint8_t ports[] = {0x47, 1 /* decodes 16 bits */};
    static const uint8_t interrupt[] = {0x89, 6, 0, 3 /* consumer, edge */, 1 /* line */};
    static const uint8_t end[] = {0x79, 0};
    struct aml list = {0};

    if (resources.address_count) {
        aml_bytes(&list, fixed_memory, sizeof fixed_memory);
        aml_bytes(&list, (uint32_t[]){resources.address, resources.address_count}, 8);
    }
    for (size_t i = 0; i < ARRAY_LEN(resources.ports) && resources.ports[i]; i++) {
        aml_bytes(&list, ports, sizeof ports);
        aml_bytes(&list, (uint16_t[]){resources.ports[i], resources.ports[i]}, 4);
        aml_bytes(&list, (uint8_t[]){1 /* alignment */, resources.port_count}, 2);
    }
    if (resources.interrupt) {
        aml_bytes(&list, interrupt, sizeof interrupt);
        aml_bytes(&list, &resources.interrupt, sizeof resources.interrupt);
    }
    aml_bytes(&list, end, sizeof end);

    aml_name(aml, "_CRS");
    size_t buffer = aml_begin(aml, AML_BUFFER);
    aml_integer(aml, (uint32_t)list.size);
    aml_bytes(aml, list.bytes, list.size);
    aml_end(aml, buffer);
}

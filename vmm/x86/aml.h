/* Writes ACPI's byte code (ACPI 6.5, section 20) and its resource descriptors (section 6.4). */
#pragma once

#include "base/macros.h"

#define AML_SIZE_MAX 4096

struct aml {
    uint8_t bytes[AML_SIZE_MAX];
    size_t size;
};

enum aml_opcode {
    AML_NAME = 0x08,
    AML_SCOPE = 0x10,
    AML_BUFFER = 0x11,
    AML_PACKAGE = 0x12,
    AML_METHOD = 0x14,
    AML_EXTENDED = 0x5b,
    AML_DEVICE = 0x82, /* follows AML_EXTENDED */
    AML_NOTIFY = 0x86,
};

void aml_bytes(struct aml *aml, const void *data, size_t size);
void aml_byte(struct aml *aml, uint8_t byte);
void aml_integer(struct aml *aml, uint32_t value);
void aml_string(struct aml *aml, const char *text);

/* Begins Name(name, ...). The caller writes the value next. A name has four characters. */
void aml_name(struct aml *aml, const char *name);

/* These begin a block, and return the mark to pass to aml_end. */
size_t aml_begin(struct aml *aml, enum aml_opcode opcode);
size_t aml_begin_device(struct aml *aml, const char *name, const char *hardware_id);
void aml_end(struct aml *aml, size_t mark);

/* The resources that a device uses. A resource whose value is zero is omitted. */
struct aml_resources {
    uint32_t address, address_count;
    uint16_t ports[2];
    uint8_t port_count; /* the length of the range at each of `ports` */
    uint32_t interrupt; /* edge-triggered, active high */
};

/* Writes Name(_CRS, ResourceTemplate() {...}). */
void aml_resources(struct aml *aml, struct aml_resources resources);

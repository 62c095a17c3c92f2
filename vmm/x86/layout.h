/* The guest's addresses, ports and interrupt lines. Snapshots depend on them, so none may
 * change. */
#pragma once

/* Physical addresses that are used only until the kernel has started. */
#define LAYOUT_GDT 0x500
#define LAYOUT_BOOT_PARAMS 0x7000
#define LAYOUT_STACK_TOP 0x8ff0
#define LAYOUT_PAGE_TABLES 0x9000 /* six pages */
#define LAYOUT_COMMAND_LINE 0x20000

/* The memory map marks everything from here up to LAYOUT_KERNEL as reserved. */
#define LAYOUT_RESERVED 0x9fc00
#define LAYOUT_MP_TABLE LAYOUT_RESERVED /* where a kernel searches for it */
#define LAYOUT_GENERATION 0xdf000
#define GENERATION_SIZE 16
#define LAYOUT_ACPI 0xe0000 /* where a kernel searches for the root pointer */
#define LAYOUT_RESET_VECTOR 0xffff0
#define LAYOUT_KERNEL 0x100000

/* These addresses are in the hole below 4 GiB. */
#define LAYOUT_BOOT_TIMER 0xc0000000
#define LAYOUT_VIRTIO 0xd0000000
#define LAYOUT_IOAPIC 0xfec00000
#define LAYOUT_LAPIC 0xfee00000
/* KVM needs three pages here on Intel hosts. By default, it puts its identity map in the page
 * below. */
#define LAYOUT_KVM_TSS 0xfffbd000

#define PORT_KEYBOARD_DATA 0x60
#define PORT_KEYBOARD 0x64
#define PORT_SERIAL 0x3f8
#define PORT_PANIC 0x505
#define PORT_SLEEP 0x600
#define PORT_RESET 0x601
#define SLEEP_STATE_OFF 5
#define RESET_VALUE 1
#define KEYBOARD_RESET 0xfe
#define BOOT_TIMER_DONE 123

#define IRQ_KEYBOARD 1
#define IRQ_SERIAL 4
#define IRQ_VIRTIO 5 /* the first device's line */
#define IRQ_GENERATION 23

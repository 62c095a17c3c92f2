/* This guest writes to the serial port in an endless loop, so a byte appears as soon as it is
 * restored. */
#include "vmm/x86/layout.h"

    .globl _start
_start:
    mov $PORT_SERIAL, %dx
1:  out %al, %dx
    jmp 1b

    .section .note.GNU-stack, "", @progbits

/* Writes the bytes 0, 1, 2 ... to the serial port, for ever. */
#include "vmm/x86/layout.h"

    .globl _start
_start:
    mov $PORT_SERIAL, %dx
    xor %eax, %eax
1:  out %al, %dx
    inc %al
    jmp 1b

    .section .note.GNU-stack, "", @progbits

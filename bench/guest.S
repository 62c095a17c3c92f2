/* Writes bytes for ever, so that after a restore one comes at once. */
#include "vmm/x86/layout.h"

    .globl _start
_start:
    mov $PORT_SERIAL, %dx
1:  out %al, %dx
    jmp 1b

    .section .note.GNU-stack, "", @progbits

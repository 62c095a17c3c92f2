/* Writes a byte when it boots, and another as soon as it finds that it has been restored. */
#include "vmm/x86/layout.h"

    .globl _start
_start:
    mov $PORT_SERIAL, %dx
    mov LAYOUT_GENERATION, %rbx
    out %al, %dx
1:  cmp LAYOUT_GENERATION, %rbx
    je 1b
    out %al, %dx
    hlt

    .section .note.GNU-stack, "", @progbits

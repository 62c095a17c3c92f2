/* This is the init of a Linux guest. It writes one byte to stdout, and then waits forever. */
#include <asm/unistd.h>

    .globl _start
_start:
    mov $__NR_write, %eax
    mov $1, %edi
    mov %rsp, %rsi
    mov $1, %edx
    syscall
    mov $__NR_pause, %eax
    syscall

    .section .note.GNU-stack, "", @progbits

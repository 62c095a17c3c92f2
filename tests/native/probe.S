/* Does as the serial port says. A command is three 64-bit words: a letter, A and B. Each is
 * answered with one word. It keeps to what KVM's instruction emulator knows, and to no interrupt.
 */
#include "vmm/x86/layout.h"

#define LINE_STATUS (PORT_SERIAL + 5)
#define DATA_READY 1
#define CR4_OSFXSR 0x200

/* Runs up to the next "1:" if the command has this letter. A is in %rdi, B in %rsi and %rax. */
.macro command letter
    jmp answer
1:  cmp $\letter, %bl
    jne 1f
.endm

    .globl _start
_start:
    mov %cr4, %rax
    or $CR4_OSFXSR, %rax
    mov %rax, %cr4
next:
    call receive
    mov %rax, %rbx
    call receive
    mov %rax, %rdi
    call receive
    mov %rax, %rsi
    jmp 1f

    command 'r' /* read memory */
    mov (%rdi), %rax

    command 'w' /* write memory, which may be a page table */
    mov %rsi, (%rdi)
    mov %cr3, %rcx
    mov %rcx, %cr3

    command 'b' /* write a byte */
    mov %al, (%rdi)

    command 'l' /* read 32 bits, as a device's register needs */
    mov (%rdi), %eax

    command 'L' /* write 32 bits */
    mov %eax, (%rdi)

    command 'i' /* read from a port */
    mov %edi, %edx
    xor %eax, %eax
    in %dx, %al

    command 'o' /* write to a port */
    mov %edi, %edx
    out %al, %dx

    command 'm' /* read an MSR */
    mov %edi, %ecx
    rdmsr
    shl $32, %rdx
    or %rdx, %rax

    command 'M' /* write an MSR */
    mov %edi, %ecx
    mov %rsi, %rdx
    shr $32, %rdx
    wrmsr

    command 'g' /* swap B with a general register */
    xchg %rax, %r15

    command 'd' /* with a debug register */
    mov %dr0, %rax
    mov %rsi, %dr0

    command 'c' /* with a control register */
    mov %cr2, %rax
    mov %rsi, %cr2

    command 'x' /* with a vector register */
    mov %rsi, -16(%rsp)
    movups %xmm7, -32(%rsp)
    movups -16(%rsp), %xmm7
    mov -32(%rsp), %rax

    command 't' /* triple fault, since there is no IDT */
    ud2

1: /* any other letter echoes B */
answer:
    mov $PORT_SERIAL, %dx
    .rept 8
    out %al, %dx
    shr $8, %rax
    .endr
    jmp next

receive:
    mov $8, %ecx
1:  mov $LINE_STATUS, %dx
    in %dx, %al
    test $DATA_READY, %al
    jz 1b
    mov $PORT_SERIAL, %dx
    in %dx, %al
    ror $8, %rax
    dec %ecx
    jnz 1b
    ret

    .section .note.GNU-stack, "", @progbits

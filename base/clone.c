#include "base/clone.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* This is assembly because libc has no wrapper for clone3, and posix_spawn cannot yet start a
 * process in a cgroup. The child has its own stack, so it must not return into C code. */
pid_t clone_sharing_memory(struct clone_args arguments, void (*run)(void *), void *context)
{
    long result;

    arguments.flags |= CLONE_VM;
    __asm__ volatile("syscall\n\t"
                     "test %%rax, %%rax\n\t"
                     "jnz 1f\n\t"
                     "mov %[context], %%rdi\n\t"
                     "call *%[run]\n"
                     "1:"
                     : "=a"(result)
                     : "0"((long)SYS_clone3), "D"(&arguments),
                       "S"(sizeof arguments), [context] "d"(context), [run] "b"(run)
                     : "rcx", "r11", "cc", "memory");
    if (result >= 0)
        return (pid_t)result;
    errno = (int)-result;
    return -1;
}

/* The child goes on with the parent's stack, which the parent never touches again. The kernel would
 * clear libc's copy of the thread id when the parent exits, so that is turned off first. */
int clone_and_exit(struct clone_args arguments)
{
    long result;

    arguments.flags |= CLONE_VM;
    syscall(SYS_set_tid_address, NULL);
    __asm__ volatile("syscall\n\t"
                     "test %%rax, %%rax\n\t"
                     "jle 1f\n\t"
                     "mov %[exit], %%eax\n\t"
                     "xor %%edi, %%edi\n\t"
                     "syscall\n"
                     "1:"
                     : "=a"(result)
                     : "0"((long)SYS_clone3), "D"(&arguments),
                       "S"(sizeof arguments), [exit] "i"(SYS_exit_group)
                     : "rcx", "r11", "cc", "memory");
    errno = (int)-result;
    return result < 0 ? -1 : 0;
}

/* This library is preloaded into QEMU 10 to fix three bugs in its emulator. No real processor has
 * any of them, so Dayfly itself does not work around them.
 *
 * - VMRUN delivers the interrupt that KVM injects, and leaves it recorded as a pending exception.
 *   If the emulator leaves its loop before the guest's next exit, the guest gets it a second time,
 *   even with interrupts off. The guest then deadlocks or crashes.
 * - VMRUN changes the processor's word of pending interrupts without QEMU's lock, and so can erase
 *   a timer interrupt or an IPI that another thread has just posted. The rig then stalls.
 * - Whenever a processor loads its FPU state, it clears the first processor's IGNNE bit without a
 *   lock. That can undo the first processor's own change to the same word, which also says whether
 *   nested paging is on. That processor's guest then keeps running with the host's registers.
 */
#include <err.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#define PAGE_BYTES 4096
#define OPCODE_RETURN 0xc3

typedef void vmrun_helper(void *registers, int address_size, int instruction_length);

/* QEMU exports these symbols for its modules. To emulate VMRUN, its translator calls the function
 * that helper_info_vmrun points to. */
extern struct {
    vmrun_helper *function;
} helper_info_vmrun;
extern __thread void *current_cpu;
vmrun_helper helper_vmrun;
void bql_lock_impl(const char *file, int line);
_Noreturn void cpu_loop_exit_noexc(void *cpu);
extern uint8_t cpu_clear_ignne[];

/* Runs VMRUN with QEMU's lock held. Leaving the CPU loop afterwards discards the pending exception
 * and releases the lock. */
static void mended_vmrun(void *registers, int address_size, int instruction_length)
{
    bql_lock_impl(__FILE__, __LINE__);
    helper_vmrun(registers, address_size, instruction_length);
    cpu_loop_exit_noexc(current_cpu);
}

static void protect_page_of(uint8_t *code, int protection)
{
    if (mprotect(code - (uintptr_t)code % PAGE_BYTES, PAGE_BYTES, protection) < 0)
        err(EXIT_FAILURE, "cannot mend QEMU's code");
}

/* Replaces the VMRUN helper, and makes cpu_clear_ignne return at once. That is safe because only
 * DOS ever sets IGNNE. */
__attribute__((constructor)) static void install(void)
{
    helper_info_vmrun.function = mended_vmrun;
    protect_page_of(cpu_clear_ignne, PROT_READ | PROT_WRITE);
    cpu_clear_ignne[0] = OPCODE_RETURN;
    protect_page_of(cpu_clear_ignne, PROT_READ | PROT_EXEC);
}

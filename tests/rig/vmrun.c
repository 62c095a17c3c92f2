/* Loaded into QEMU 10 ahead of its start, to mend two faults in its emulation of VMRUN. No
 * processor has either, so nothing in Dayfly allows for them.
 *
 * - QEMU delivers the interrupt that KVM injects, and leaves it recorded as a pending exception. If
 *   the emulator leaves its loop before the guest's next exit, the guest gets it a second time,
 *   even with interrupts off. The guest then deadlocks, or corrupts whatever stack it was on.
 * - VMRUN changes the processor's word of pending interrupts without QEMU's lock, and so can erase
 *   a timer interrupt or an IPI that another thread has just posted. The rig then sleeps for good.
 */

typedef void vmrun_helper(void *registers, int address_size, int instruction_length);

/* QEMU exports these for its modules. Its translator calls what the helper's description names. */
extern struct {
    vmrun_helper *function;
} helper_info_vmrun;
extern __thread void *current_cpu;
vmrun_helper helper_vmrun;
void bql_lock_impl(const char *file, int line);
_Noreturn void cpu_loop_exit_noexc(void *cpu);

/* Leaving the loop forgets the pending exception, and gives the lock back. */
static void mended_vmrun(void *registers, int address_size, int instruction_length)
{
    bql_lock_impl(__FILE__, __LINE__);
    helper_vmrun(registers, address_size, instruction_length);
    cpu_loop_exit_noexc(current_cpu);
}

__attribute__((constructor)) static void install(void)
{
    helper_info_vmrun.function = mended_vmrun;
}

#include "vmm/shadow.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/socket.h"
#include "snapshot/changes.h"
#include "snapshot/stream.h"

/* Each range that is left out of the fork splits a mapping, so only long ranges are left out. */
#define STRETCH_PAGES_MIN 512
#define STRETCHES_MAX 512
_Static_assert(STRETCH_PAGES_MIN > CHANGES_GAP_MAX, "the shadow must have the gaps that it fills");

/* Marks long unwritten ranges with MADV_DONTFORK. Otherwise the fork would copy the page tables of
 * everything that the guest has ever written, and the guest would fault on all of it again. */
static void leave_out_unwritten(uint8_t *memory, const struct bitmap *written)
{
    uint64_t shortest = MAX(STRETCH_PAGES_MIN, written->bits / STRETCHES_MAX);

    for (uint64_t page = 0, end; page < written->bits; page = end) {
        end = bitmap_run_end(written, page, written->bits);
        if (end - page >= shortest && !bitmap_test(written, page))
            madvise(memory + page * PAGE_BYTES, (end - page) * PAGE_BYTES, MADV_DONTFORK);
    }
}

static _Noreturn void send_layer(const struct shadow *shadow)
{
    struct layer_index index;
    struct error err;

    /* Without this, the sender preempts its reader each time the pipe has room for a page. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    fd_list_close_others(&(struct fd_list){{shadow->pipe}, 1});
    _exit((shadow->exact ? changes_list : changes_plan)(shadow->written, shadow->freed, &index,
                                                        &err) < 0 ||
          stream_send(shadow->pipe, &index, shadow->memory, &err) < 0);
}

/* The parked vCPU threads hold none of libc's locks, so a raw clone system call is safe. */
int shadow_start(const struct shadow *shadow, struct error *err)
{
    if (!shadow->has_all_written)
        leave_out_unwritten(shadow->memory, shadow->written);

    long pid = syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid == 0)
        send_layer(shadow);
    if (pid < 0)
        error_record_errno(err, "cannot take a shadow of memory");
    if (!shadow->has_all_written)
        madvise(shadow->memory, shadow->written->bits * PAGE_BYTES, MADV_DOFORK);
    return pid < 0 ? -1 : 0;
}

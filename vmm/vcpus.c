#include "vmm/vcpus.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/seccomp.h"
#include "base/text.h"
#include "vmm/filters.h"
#include "vmm/process.h"

#define KICK_SIGNAL SIGUSR1
#define KICK_INTERVAL_MS 10
#define REFUSAL_PAUSE_MS 10
#define REFUSALS_MAX 300

static bool is_stopped(const struct vcpu *vcpu)
{
    return vcpu->vcpus->stopped >> vcpu->index & 1;
}

/* Parks while the machine is paused. */
static void wait_for_resume(struct vcpu *vcpu)
{
    struct vcpus *vcpus = vcpu->vcpus;

    pthread_mutex_lock(&vcpus->lock);
    if (vcpus->paused && !vcpu->parked) {
        vcpu->parked = true;
        event_raise(vcpus->attention.fd);
    }
    while (vcpus->paused)
        pthread_cond_wait(&vcpus->changed, &vcpus->lock);
    vcpu->parked = false;
    pthread_mutex_unlock(&vcpus->lock);
}

static void hand_to_main(struct vcpu *vcpu)
{
    struct vcpus *vcpus = vcpu->vcpus;

    pthread_mutex_lock(&vcpus->lock);
    vcpu->needs_main = true;
    pthread_mutex_unlock(&vcpus->lock);
    event_raise(vcpus->attention.fd);

    pthread_mutex_lock(&vcpus->lock);
    while (vcpu->needs_main || is_stopped(vcpu))
        pthread_cond_wait(&vcpus->changed, &vcpus->lock);
    pthread_mutex_unlock(&vcpus->lock);
}

/* Waits before KVM_RUN is retried, and returns false when it is time to give up. KVM_RUN fails with
 * EAGAIN once when a waiting vCPU gets its INIT. It fails every time while KVM cannot start its own
 * worker thread, as at the task limit. */
static bool back_off(struct vcpus *vcpus, unsigned refusals)
{
    struct timespec until = clock_timespec(deadline_in_ms(refusals > 1 ? REFUSAL_PAUSE_MS : 0));

    pthread_mutex_lock(&vcpus->lock);
    pthread_cond_clockwait(&vcpus->changed, &vcpus->lock, CLOCK_MONOTONIC, &until);
    pthread_mutex_unlock(&vcpus->lock);
    return refusals < REFUSALS_MAX;
}

/* KVM completes an I/O exit in the next KVM_RUN, even if that returns at once. So a vCPU parks only
 * after an interrupted KVM_RUN, when no I/O is half done. */
static void *run_vcpu(void *argument)
{
    struct vcpu *vcpu = argument;
    const struct vcpu_handlers *handlers = &vcpu->vcpus->handlers;
    char name[16];
    struct error err;

    /* Orchestrators find the threads by this name, to pin them. */
    text_format(name, sizeof name, "fc_vcpu %u", vcpu->index);
    pthread_setname_np(pthread_self(), name);
    if (vcpu->vcpus->confined && seccomp_confine(&filter_vcpu, &err) < 0) {
        log_failure(&err);
        _exit(EXIT_FAILURE);
    }
    wait_for_resume(vcpu);
    for (unsigned refusals = 0;;) {
        vcpu->run_errno = ioctl(vcpu->fd, KVM_RUN, 0) < 0 ? errno : 0;
        refusals = vcpu->run_errno == EAGAIN ? refusals + 1 : 0;
        if (vcpu->run_errno == EINTR || (refusals > 0 && back_off(vcpu->vcpus, refusals)))
            wait_for_resume(vcpu);
        else if (vcpu->run_errno || !handlers->try_exit(handlers->context, vcpu->run))
            hand_to_main(vcpu);
    }
    return NULL;
}

static void serve_vcpus(struct vcpus *vcpus)
{
    pthread_mutex_lock(&vcpus->lock);
    for (unsigned i = 0; i < vcpus->count; i++) {
        struct vcpu *vcpu = &vcpus->each[i];

        if (vcpu->needs_main && !vcpus->handlers.handle_exit(vcpus->handlers.context, vcpu))
            vcpus->stopped |= 1U << i;
        vcpu->needs_main = false;
    }
    pthread_mutex_unlock(&vcpus->lock);
    pthread_cond_broadcast(&vcpus->changed);
}

static void on_attention(struct watch *watch, uint32_t events)
{
    (void)events;
    serve_vcpus(CONTAINER_OF(watch, struct vcpus, attention));
}

static int create_vcpu(struct vcpus *vcpus, const struct vm *vm, struct error *err)
{
    AUTO_CLOSE int fd = KVM_CALL(vm->fd, KVM_CREATE_VCPU, vcpus->count, err);
    TRY(fd);

    void *run = mmap(NULL, vcpus->run_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (run == MAP_FAILED)
        return error_errno(err, "cannot map a vCPU");
    vcpus->each[vcpus->count] = (struct vcpu){
        .vcpus = vcpus, .index = vcpus->count, .fd = fd_take(&fd), .run = run, .parked = true};
    vcpus->count++;
    return 0;
}

int vcpus_create(struct vcpus *vcpus, const struct vm *vm, unsigned count, struct loop *loop,
                 const struct vcpu_handlers *handlers, struct error *err)
{
    int run_size = KVM_CALL(vm->kvm, KVM_GET_VCPU_MMAP_SIZE, 0, err);
    TRY(run_size);

    *vcpus = (struct vcpus){
        .run_size = (size_t)run_size,
        .handlers = *handlers,
        .loop = loop,
        .attention = {eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), on_attention},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .paused = true,
    };
    if (vcpus->attention.fd < 0 || loop_watch(loop, &vcpus->attention, EPOLLIN | EPOLLET) < 0)
        return error_errno(err, "cannot create the vCPUs' event");
    while (vcpus->count < count)
        TRY(create_vcpu(vcpus, vm, err));
    return 0;
}

void vcpus_close(struct vcpus *vcpus)
{
    while (vcpus->count > 0) {
        struct vcpu *vcpu = &vcpus->each[--vcpus->count];

        munmap(vcpu->run, vcpus->run_size);
        fd_close(&vcpu->fd);
    }
    if (vcpus->loop)
        loop_drop(vcpus->loop, &vcpus->attention);
    vcpus->loop = NULL;
}

static void on_kick(int signal)
{
    (void)signal;
}

int vcpus_start(struct vcpus *vcpus, bool confined, struct error *err)
{
    sigaction(KICK_SIGNAL, &(struct sigaction){.sa_handler = on_kick}, NULL);
    vcpus->confined = confined;
    for (struct vcpu *vcpu = vcpus->each; vcpu < vcpus->each + vcpus->count; vcpu++) {
        if (process_start_thread(&vcpu->thread, run_vcpu, vcpu, KICK_SIGNAL, err) < 0)
            return error_wrap(err, "vCPU %u", vcpu->index);
    }
    return 0;
}

/* Signals every vCPU that is still running to leave the guest. Returns how many there were. */
static unsigned kick_runners(struct vcpus *vcpus)
{
    unsigned kicked = 0;

    pthread_mutex_lock(&vcpus->lock);
    vcpus->paused = true;
    for (unsigned i = 0; i < vcpus->count; i++) {
        struct vcpu *vcpu = &vcpus->each[i];

        if (!vcpu->parked && !is_stopped(vcpu)) {
            __atomic_store_n(&vcpu->run->immediate_exit, 1, __ATOMIC_SEQ_CST);
            pthread_kill(vcpu->thread, KICK_SIGNAL);
            kicked++;
        }
    }
    pthread_mutex_unlock(&vcpus->lock);
    return kicked;
}

/* The kicks are repeated, because a vCPU can block on a full console just after it gets one. */
void vcpus_pause(struct vcpus *vcpus)
{
    while (kick_runners(vcpus) > 0) {
        io_wait(vcpus->attention.fd, POLLIN, deadline_in_ms(KICK_INTERVAL_MS));
        event_clear(vcpus->attention.fd);
        serve_vcpus(vcpus);
    }
}

void vcpus_resume(struct vcpus *vcpus)
{
    for (unsigned i = 0; i < vcpus->count; i++) {
        /* Tell the guest's watchdog that the pause was not a lockup. Fails without kvm-clock. */
        ioctl(vcpus->each[i].fd, KVM_KVMCLOCK_CTRL, 0);
        vcpus->each[i].run->immediate_exit = 0;
    }
    pthread_mutex_lock(&vcpus->lock);
    vcpus->paused = false;
    pthread_mutex_unlock(&vcpus->lock);
    pthread_cond_broadcast(&vcpus->changed);
}

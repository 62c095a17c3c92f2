/* dayfly-probe is the program that "dayfly doctor --selftest" runs in a guest.
 *
 *     hold FILE      Starts a background process whose threads keep known values in the vector
 *                    registers of every processor. Prints its pid.
 *     vectors FILE   Asks that process whether the values are unchanged. Prints the number of
 *                    processors and the kind of registers.
 *     clocks FILE    Checks that no processor's clocks are behind an earlier reading from any
 *                    processor, including the readings of "hold". Prints the date in
 *                    nanoseconds, before and after a sleep. */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <x86intrin.h>

#include "base/clock.h"
#include "guest/probe/probe.h"
#include "guest/probe/vectors.h"

#define LAPS 20
#define POLL_US 1000

static struct shared {
    atomic_uint round;   /* incremented to ask the threads to check their registers */
    atomic_uint answers; /* how many threads have answered in this round */
    atomic_uint changed; /* how many times a thread found its registers changed */
    uint64_t tsc;
    int64_t monotonic;
} * shared;

static cpu_set_t processors;

static void move_to(unsigned processor)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(processor, &one);
    if (sched_setaffinity(0, sizeof one, &one) < 0)
        err(EXIT_FAILURE, "cannot run on processor %u", processor);
}

/* The thread spins at idle priority, so that it does not delay anything else. */
static void *hold_registers(void *context)
{
    unsigned processor = *(unsigned *)context;
    struct vector_kind kind = vectors_widest();
    struct registers given, found;

    move_to(processor);
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
    for (size_t i = 0; i < sizeof given; i++)
        ((uint8_t *)&given)[i] = (uint8_t)((i + processor) % 251 + 1);
    for (;;) {
        unsigned round = shared->round;

        found = given;
        shared->answers++;
        kind.hold(&given, &found, &shared->round, round);
        shared->changed += memcmp(&given, &found, sizeof given) != 0;
    }
    return NULL;
}

static void await_answers(void)
{
    while (shared->answers < (unsigned)CPU_COUNT(&processors))
        usleep(POLL_US);
}

static void read_clocks(unsigned processor)
{
    move_to(processor);
    _mm_lfence();

    uint64_t tsc = __rdtsc();
    int64_t monotonic = clock_now();
    if (tsc < shared->tsc || monotonic < shared->monotonic)
        errx(EXIT_FAILURE, "the %s of processor %u has gone back",
             tsc < shared->tsc ? "TSC" : "monotonic clock", processor);
    shared->tsc = tsc;
    shared->monotonic = monotonic;
}

static void start_holder(unsigned processor)
{
    static unsigned numbers[CPU_SETSIZE];
    pthread_t thread;

    numbers[processor] = processor;
    if (pthread_create(&thread, NULL, hold_registers, &numbers[processor]) != 0)
        errx(EXIT_FAILURE, "cannot start a thread");
}

static void on_each_processor(void (*act)(unsigned processor))
{
    for (unsigned processor = 0; processor < CPU_SETSIZE; processor++) {
        if (CPU_ISSET(processor, &processors))
            act(processor);
    }
}

static void hold(void)
{
    pid_t holder = fork();

    if (holder < 0)
        err(EXIT_FAILURE, "cannot fork");
    if (holder == 0) {
        close_range(STDIN_FILENO, STDERR_FILENO, 0);
        on_each_processor(start_holder);
        pause();
    }
    await_answers();
    on_each_processor(read_clocks);
    printf("%d\n", holder);
}

static void check_vectors(void)
{
    shared->answers = 0;
    shared->round++;
    await_answers();
    if (shared->changed > 0)
        errx(EXIT_FAILURE, "the %s registers have changed, on %u of the processors",
             vectors_widest().name, shared->changed);
    printf("%d vCPUs with %s\n", CPU_COUNT(&processors), vectors_widest().name);
}

static void check_clocks(void)
{
    for (int lap = 0; lap < LAPS; lap++)
        on_each_processor(read_clocks);

    int64_t before = clock_ns(CLOCK_REALTIME);
    usleep(PROBE_SLEEP_MS * 1000);
    printf("%" PRId64 " %" PRId64 "\n", before, clock_ns(CLOCK_REALTIME));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } verbs[] = {{"hold", hold}, {"vectors", check_vectors}, {"clocks", check_clocks}};

    for (size_t i = 0; argc == 3 && i < ARRAY_LEN(verbs); i++) {
        if (strcmp(argv[1], verbs[i].name) != 0)
            continue;

        int file = open(argv[2], O_RDWR | O_CREAT, 0600);
        if (file < 0 || ftruncate(file, sizeof *shared) < 0 ||
            (shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) ==
                MAP_FAILED ||
            sched_getaffinity(0, sizeof processors, &processors) < 0)
            err(EXIT_FAILURE, "cannot use %s", argv[2]);
        verbs[i].run();
        return EXIT_SUCCESS;
    }
    errx(EXIT_FAILURE, "usage: dayfly-probe hold|vectors|clocks FILE");
}

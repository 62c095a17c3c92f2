/* usage: vector_writer PAGES MEMORY_FILE [DISK_FILE]
 *
 * Runs in a guest. Its only state is in the sixteen AVX registers, which each round advances and
 * stores into the next page of MEMORY_FILE, and from there into DISK_FILE. It checks each page as
 * it writes it, and again a lap later. After SIGTERM it runs one more lap, and prints its rounds.
 *
 * It is compiled without vector code, and calls nothing in its loop that has any. */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_WORDS 512
#define REGISTER_WORDS 64
#define EACH_REGISTER(instruction) \
    ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" instruction "\n.endr\n"

struct page {
    _Alignas(4096) uint64_t words[PAGE_WORDS];
};

static uint64_t lap; /* the pages of each file */
static uint64_t steps[REGISTER_WORDS];
static volatile sig_atomic_t is_stopping;

static void stop(int signal_number)
{
    (void)signal_number;
    is_stopping = 1;
}

/* Each word of the registers starts at zero and has a step of its own. */
static void start_registers(void)
{
    for (unsigned i = 0; i < REGISTER_WORDS; i++)
        steps[i] = (2 * i + 1) * UINT64_C(0x9e3779b97f4a7c15);
    __asm__ volatile("vzeroall");
}

static void advance_into(struct page *page)
{
    __asm__ volatile(EACH_REGISTER("vpaddq \\n*32(%0), %%ymm\\n, %%ymm\\n")
                     :
                     : "r"(steps)
                     : "memory");
    for (uint64_t *at = page->words; at < page->words + PAGE_WORDS; at += REGISTER_WORDS)
        __asm__ volatile(EACH_REGISTER("vmovdqu %%ymm\\n, \\n*32(%0)") : : "r"(at) : "memory");
}

static void check(const struct page *page, uint64_t round, const char *place)
{
    for (unsigned i = 0; i < PAGE_WORDS; i++) {
        if (page->words[i] != (round + 1) * steps[i % REGISTER_WORDS])
            errx(EXIT_FAILURE, "wrong word %u of round %" PRIu64 " in %s", i, round, place);
    }
}

static void replace_on_disk(int disk, const struct page *page, uint64_t round)
{
    static struct page former;
    off_t offset = (off_t)(round % lap * sizeof *page);

    if (round >= lap) {
        if (pread(disk, &former, sizeof former, offset) != sizeof former)
            err(EXIT_FAILURE, "cannot read the disk");
        check(&former, round - lap, "the disk");
    }
    if (pwrite(disk, page, sizeof *page, offset) != sizeof *page)
        err(EXIT_FAILURE, "cannot write the disk");
}

static int open_file(const char *path, int flags)
{
    int fd = open(path, O_RDWR | O_CREAT | flags, 0600);

    if (fd < 0 || ftruncate(fd, (off_t)(lap * sizeof(struct page))) < 0)
        err(EXIT_FAILURE, "cannot make %s", path);
    return fd;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(EXIT_FAILURE, "usage: vector_writer PAGES MEMORY_FILE [DISK_FILE]");
    lap = strtoull(argv[1], NULL, 10);

    int disk = argc > 3 ? open_file(argv[3], O_DIRECT) : -1;
    struct page *pages = mmap(NULL, lap * sizeof *pages, PROT_READ | PROT_WRITE, MAP_SHARED,
                              open_file(argv[2], 0), 0);
    uint64_t round = 0;

    if (pages == MAP_FAILED)
        err(EXIT_FAILURE, "cannot map %s", argv[2]);
    signal(SIGTERM, stop);
    start_registers();
    for (uint64_t left = lap; left > 0; left -= is_stopping, round++) {
        struct page *page = &pages[round % lap];

        if (round >= lap)
            check(page, round - lap, "memory");
        advance_into(page);
        check(page, round, "the registers");
        if (disk >= 0)
            replace_on_disk(disk, page, round);
    }
    printf("%" PRIu64 "\n", round);
    return EXIT_SUCCESS;
}

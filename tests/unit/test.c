#include "tests/unit/test.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/log.h"

#define EXIT_SKIPPED 77
#define HANG_SECONDS 120
/* For each test, with its guest's memory and the stacks of its threads. */
#define MEMORY_MAX (256 * MIB)

struct error err;

static TCase *tests;
static bool *skipped; /* shared with the tests' processes */
static int log_file = -1;

void test_list(const TTest *test, int rows)
{
    if (!tests)
        tests = tcase_create("all");
    tcase_add_loop_test(tests, test, 0, rows);
}

void test_skip(const char *reason)
{
    dprintf(STDOUT_FILENO, "skipped: %s\n", reason);
    *skipped = true;
    _exit(EXIT_SUCCESS);
}

uint64_t random_below(uint64_t *seed, uint64_t limit)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (*seed >> 32) % limit;
}

void random_fill(uint64_t seed, void *buffer, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)buffer)[i] = (uint8_t)random_below(&seed, 256);
}

void test_capture_log(void)
{
    log_file = file_holding("", 0);
    MUST(dup2(log_file, STDERR_FILENO) >= 0);
    log_init("test", LOG_INFO);
}

const char *test_log(void)
{
    static char text[4 * KIB];
    ssize_t size = pread(log_file, text, sizeof text - 1, 0);

    MUST(size >= 0);
    text[size] = '\0';
    return text;
}

static void enter_empty_folder(void)
{
    char name[] = "XXXXXX";

    MUST(chdir(scratch_folder()) == 0 && mkdtemp(name) && chdir(name) == 0);
}

/* No limit is set under a sanitizer, which reserves terabytes of address space. */
void test_allow_memory(uint64_t more)
{
    struct rlimit limit;

    MUST(getrlimit(RLIMIT_DATA, &limit) == 0);
    limit.rlim_cur = MIN(MEMORY_MAX + more, limit.rlim_max);
    MUST(SANITIZED || setrlimit(RLIMIT_DATA, &limit) == 0);
}

static void cap_memory(void)
{
    test_allow_memory(0);
}

int main(void)
{
    Suite *suite = suite_create(program_invocation_short_name);

    skipped = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    MUST(tests && skipped != MAP_FAILED);
    log_init("test", LOG_OFF);
    scratch_folder();
    tcase_add_checked_fixture(tests, enter_empty_folder, NULL);
    tcase_add_checked_fixture(tests, cap_memory, NULL);
    tcase_set_timeout(tests, HANG_SECONDS);
    suite_add_tcase(suite, tests);

    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_FORK);
    srunner_run_all(runner, CK_ENV);

    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    if (!passed)
        return EXIT_FAILURE;
    return *skipped ? EXIT_SKIPPED : EXIT_SUCCESS;
}

json_t *test_json(const char *text)
{
    AUTO_FREE char *quoted = strdup(text);

    MUST(quoted);
    for (char *quote = quoted; (quote = strchr(quote, '\''));)
        *quote = '"';

    json_t *value = json_parse(quoted, strlen(quoted), &err);
    MUST(value);
    return value;
}

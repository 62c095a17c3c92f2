/* What a suite needs beyond Check. Each test runs in its own process, in an empty folder. */
#pragma once

#include <check.h>
#include <errno.h>
#include <string.h>

#include "base/json.h"
#include "tests/unit/fakes/files.h"

/* A test that runs `rows` times, with `row` counting from 0. Defining it also lists it, so no test
 * can be left out by mistake. */
#define TEST_ROWS(name, rows)                                        \
    static void name(int row);                                       \
    __attribute__((constructor)) static void list_##name(void)       \
    {                                                                \
        static const TTest test = {#name, name, __FILE__, __LINE__}; \
        test_list(&test, rows);                                      \
    }                                                                \
    static void name(__attribute__((unused)) int row)

#define TEST(name) TEST_ROWS(name, 1)
#define TEST_EACH(name, table) TEST_ROWS(name, ARRAY_LEN(table))

void test_list(const TTest *test, int rows);

/* Ends a test that this host cannot run. Unless another fails, the suite is reported as skipped. */
_Noreturn void test_skip(const char *reason);

/* Raises the cap on memory that each test runs under. */
void test_allow_memory(uint64_t more);

/* The call under test fills in this error, and assert_ok and assert_fails examine it. */
extern struct error err;

#define assert_ok(call) ck_assert_msg((call) >= 0, "%s failed: %s", #call, err.message)

#define assert_fails(call, errno_value, words)                 \
    do {                                                       \
        ck_assert_msg((call) == -1, "%s did not fail", #call); \
        assert_contains(err.message, words);                   \
        ck_assert_int_eq(err.code, errno_value);               \
    } while (0)

#define assert_contains(text, words) \
    ck_assert_msg(strstr(text, words) != NULL, "\"%s\" lacks \"%s\"", text, words)

/* These generators are deterministic: a seed gives the same sequence in every run. */
uint64_t random_below(uint64_t *seed, uint64_t limit);
void random_fill(uint64_t seed, void *buffer, size_t size);

/* Parses JSON written with single quotes in place of double ones. The caller owns the result. */
json_t *test_json(const char *text);

/* All that the test has logged so far. */
const char *test_log(void);
/* Sends stderr to test_log. */
void test_capture_log(void);

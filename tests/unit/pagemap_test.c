#include "base/pagemap.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "tests/unit/test.h"

/* Every other page is written, which gives more regions than one scan returns. */
#define PAGES 3000

TEST(it_finds_the_written_pages_of_a_file_and_not_those_that_were_read_or_dropped)
{
    AUTO(bitmap_close) struct bitmap found = {0};
    int pagemap = pagemap_open(AT_FDCWD, "/proc/self/pagemap"), file = file_holding("", 0);

    if (pagemap < 0)
        test_skip("PAGEMAP_SCAN needs Linux 6.7");
    MUST(ftruncate(file, PAGES * PAGE_BYTES) == 0);

    uint8_t *memory = mmap(NULL, PAGES * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    MUST(madvise(memory, PAGES * PAGE_BYTES, MADV_POPULATE_READ) == 0);
    for (uint64_t page = 1; page < PAGES; page += 2)
        memory[page * PAGE_BYTES] = 1;
    MUST(madvise(memory + PAGE_BYTES, PAGE_BYTES, MADV_DONTNEED) == 0);

    assert_ok(bitmap_open(&found, PAGES, &err));
    assert_ok(pagemap_find_written(pagemap, memory, &found, &err));
    for (uint64_t page = 0; page < PAGES; page++)
        MUST(bitmap_test(&found, page) == (page % 2 == 1 && page > 1));
}

TEST(a_file_that_cannot_be_scanned_is_no_pagemap)
{
    ck_assert_int_eq(pagemap_open(AT_FDCWD, "/proc/self/status"), -1);
}

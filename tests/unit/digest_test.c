#include "snapshot/digest.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "tests/unit/test.h"

#define SIZE (MIB + 100)

static uint8_t bytes[SIZE];

static struct digest digest_of(int fd)
{
    struct digest digest;

    assert_ok(digest_file(fd, &digest, &err));
    return digest;
}

static bool match(int one, int other)
{
    struct digest first = digest_of(one), second = digest_of(other);

    return strcmp(first.text, second.text) == 0;
}

TEST(holes_count_as_zeros_and_a_copy_keeps_them)
{
    int sparse = file_holding("", 0), copy = open("copy", O_RDWR | O_CREAT, 0600);

    random_fill(1, bytes + 5000, 300 * KIB);
    bytes[SIZE - 1] = 1;
    patch(sparse, 5000, bytes + 5000, 300 * KIB);
    patch(sparse, SIZE - 1, bytes + SIZE - 1, 1);
    ck_assert(match(sparse, file_holding(bytes, SIZE)));

    assert_ok(file_copy(sparse, copy, &err));
    ck_assert(match(sparse, copy));
    ck_assert_int_lt(lseek(copy, 4 * PAGE_BYTES, SEEK_HOLE), SIZE / 2);
}

TEST(a_page_counts_by_its_place_and_so_does_the_length)
{
    bytes[PAGE_BYTES] = 1;
    ck_assert(!match(file_holding(bytes, MIB / 2), file_holding(bytes + PAGE_BYTES, MIB / 2)));
    ck_assert(!match(file_holding(bytes, MIB), file_holding(bytes, MIB + 1)));
}

TEST(a_file_that_has_been_written_is_read_again)
{
    int fd = open("file", O_RDWR | O_CREAT, 0600);

    patch(fd, 0, "a", 1);
    MUST(futimens(fd, (struct timespec[]){{1}, {1}}) == 0);
    ck_assert(match(fd, file_holding("a", 1)));
    patch(fd, 0, "b", 1);
    ck_assert(match(fd, file_holding("b", 1)));
}

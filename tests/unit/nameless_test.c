#include <fcntl.h>

#include "store/nameless.h"
#include "tests/unit/test.h"

TEST(a_file_with_no_writer_left_gets_its_name)
{
    int fd = nameless_make(AT_FDCWD, &err);

    assert_ok(nameless_publish(&fd, AT_FDCWD, "memory", 0, &err));
    ck_assert_int_eq(access("memory", F_OK), 0);
}

TEST(a_file_that_someone_can_still_write_gets_none)
{
    int fd = nameless_make(AT_FDCWD, &err);
    AUTO_CLOSE int writer = dup(fd);

    assert_fails(nameless_publish(&fd, AT_FDCWD, "memory", 0, &err), ETXTBSY, "has no writer");
    ck_assert_int_eq(access("memory", F_OK), -1);
}

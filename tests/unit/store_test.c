#include <fcntl.h>

#include "sandbox/template/store.h"
#include "tests/unit/test.h"

TEST(a_file_with_no_writer_left_gets_its_name)
{
    int fd = store_make_nameless(AT_FDCWD, &err);

    assert_ok(store_freeze(&fd, AT_FDCWD, "memory", 0, &err));
    ck_assert_int_eq(access("memory", F_OK), 0);
}

TEST(a_file_that_someone_can_still_write_gets_none)
{
    int fd = store_make_nameless(AT_FDCWD, &err);
    AUTO_CLOSE int writer = dup(fd);

    assert_fails(store_freeze(&fd, AT_FDCWD, "memory", 0, &err), EAGAIN, "has no writer");
    ck_assert_int_eq(access("memory", F_OK), -1);
}

#include "guest/agent/hosts.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/unit/test.h"

#define V4 "127.0.0.1\tlocalhost\n"
#define V6 "::1\tlocalhost\n"
#define OWN(name) "192.0.2.1\t" name " # this sandbox\n"

static void put(const char *path, const char *text)
{
    assert_ok(file_replace(AT_FDCWD, path, text, strlen(text), &err));
}

static void assert_updated(const char *name, const char *expected)
{
    AUTO(blob_free) struct blob text = {0};

    assert_ok(hosts_update("hosts", name, "192.0.2.1", &err));
    assert_ok(file_read(AT_FDCWD, "hosts", MIB, &text, &err));
    ck_assert_str_eq((char *)text.data, expected);
}

static const struct {
    const char *before, *name, *after;
} files[] = {
    {"", "a", V4 V6 OWN("a")},
    {"10.0.0.1 db", NULL, "10.0.0.1 db\n" V4 V6},
    {" 127.0.0.1  box LocalHost\r\n", NULL, " 127.0.0.1  box LocalHost\r\n"},
    {"127.0.0.1 localhost", "a", "127.0.0.1 localhost\n" OWN("a")},
    {V6, NULL, V6 V4},
    {"#" V4 "127.0.0.1 a # localhost\n127.0.0.1 localhost.a\n\n", NULL,
     "#" V4 "127.0.0.1 a # localhost\n127.0.0.1 localhost.a\n\n" V4 V6},
    {V4 OWN("longer") "10.0.0.1 db\n", "a", V4 "10.0.0.1 db\n" OWN("a")},
    {V4 OWN("a"), NULL, V4},
};

TEST_EACH(missing_lines_are_added_once_and_the_rest_is_kept, files)
{
    put("hosts", files[row].before);
    assert_updated(files[row].name, files[row].after);
    assert_updated(files[row].name, files[row].after);
}

static const char *const targets[] = {"absent/hosts", "hosts", "pipe", "."};

TEST_EACH(a_link_that_leads_to_no_file_is_replaced, targets)
{
    assert_ok(mkfifo("pipe", 0600));
    assert_ok(symlink(targets[row], "hosts"));
    assert_updated("a", V4 V6 OWN("a"));
}

TEST(a_link_to_a_file_is_followed)
{
    put("real", V4);
    assert_ok(symlink("real", "hosts"));
    assert_updated("a", V4 OWN("a"));
    assert_ok(readlink("hosts", (char[8]){0}, 8));
}

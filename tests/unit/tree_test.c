#include "guest/tree.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"
#include "guest/destination.h"
#include "tests/unit/fakes/frames.h"
#include "tests/unit/test.h"

#define FILE_MODE (S_IFREG | 0644)
#define FOLDER_MODE (S_IFDIR | 0755)

static struct frames frames;

static void deliver(struct channel *channel)
{
    int fd = socket_holding(SOCK_STREAM, frames.data, frames.size);

    frames.size = 0;
    assert_ok(channel_open(channel, fd, FRAME_MAX, &err));
}

static int receive_within(const char *destination, uint64_t budget)
{
    AUTO(channel_close) struct channel channel = CHANNEL_INIT;

    deliver(&channel);
    return tree_receive(&channel, destination, NULL, budget, &err);
}

static int receive(const char *destination)
{
    return receive_within(destination, UINT64_MAX);
}

static void add_end(void)
{
    frames_add_text(&frames, FRAME_END, "");
}

static void assert_holds(const char *path, const char *text)
{
    AUTO(blob_free) struct blob blob = {0};

    assert_ok(file_read(AT_FDCWD, path, KIB, &blob, &err));
    ck_assert_str_eq((char *)blob.data, text);
}

static int count_entries(const char *path)
{
    AUTO(folder_close) DIR *listing = folder_list(AT_FDCWD, path);
    int count = 0;

    MUST(listing);
    while (folder_next(listing))
        count++;
    return count;
}

TEST(what_is_sent_is_received)
{
    AUTO(channel_close) struct channel sender = CHANNEL_INIT;
    const struct timespec times[2] = {{1, 0}, {1234, 5678}};
    struct stat info;
    int ends[2];

    MUST(mkdir("from", 0750) == 0 && symlink("file", "from/link") == 0);
    MUST(mkfifo("from/pipe", 0600) == 0 &&
         file_replace(AT_FDCWD, "from/file", "text", 4, &err) == 0);
    MUST(chmod("from/file", 04751) == 0 && utimensat(AT_FDCWD, "from/file", times, 0) == 0);
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    assert_ok(channel_open(&sender, ends[0], 0, &err));
    assert_ok(tree_send(&sender, "from", &err));
    frames.size = (size_t)read(ends[1], frames.data, sizeof frames.data);

    assert_ok(receive("new/parents/"));
    ck_assert_int_eq(count_entries("new/parents/from"), 2);
    assert_holds("new/parents/from/link", "text");
    MUST(lstat("new/parents/from/file", &info) == 0);
    ck_assert_uint_eq(info.st_mode, S_IFREG | 0751);
    ck_assert(info.st_mtim.tv_sec == 1234 && info.st_mtim.tv_nsec == 5678);
}

static const char *const names[][2] = {{"a/b", "b"}, {"a/b//", "b"}, {"a", "a"},    {"/", "."},
                                       {"a/.", "."}, {"a/..", "."},  {"...", "..."}};

TEST_EACH(a_copy_is_named_after_the_last_part_of_its_path, names)
{
    char name[NAME_MAX + 1];

    tree_name(names[row][0], name);
    ck_assert_str_eq(name, names[row][1]);
}

static const char *const bad_names[] = {"", "..", "../escaped", "a/b", "a/"};

TEST_EACH(a_name_that_is_a_path_is_refused, bad_names)
{
    frames_add_entry(&frames, FOLDER_MODE, "top");
    frames_add_leaf(&frames, FILE_MODE, "good", "text");
    frames_add_leaf(&frames, FILE_MODE, bad_names[row], "text");
    assert_fails(receive("copy"), EPROTO, "no plain name");
    ck_assert_int_eq(count_entries("."), 1);
    ck_assert_int_eq(count_entries("copy"), 1);
}

static const uint32_t bad_modes[] = {0, S_IFCHR, S_IFBLK, S_IFIFO, S_IFSOCK, S_IFLNK};

TEST_EACH(the_top_is_a_file_or_a_directory, bad_modes)
{
    frames_add_leaf(&frames, bad_modes[row] | 0644, "top", "text");
    assert_fails(receive("copy"), EPROTO, "unknown mode");
    ck_assert_int_eq(count_entries("."), 0);
}

TEST(a_link_is_replaced_or_refused_but_never_followed)
{
    MUST(mkdir("outside", 0755) == 0);
    frames_add_entry(&frames, FOLDER_MODE, "top");
    frames_add_leaf(&frames, S_IFLNK, "file", "../outside/file");
    frames_add_leaf(&frames, FILE_MODE, "file", "text");
    frames_add_leaf(&frames, S_IFLNK, "folder", "../outside");
    frames_add_entry(&frames, FOLDER_MODE, "folder");
    frames_add_leaf(&frames, FILE_MODE, "file", "text");
    assert_fails(receive("copy"), ENOTDIR, "copy/folder");
    assert_holds("copy/file", "text");
    ck_assert_int_eq(count_entries("copy/folder"), 0);
}

TEST(a_link_with_no_target_removes_nothing)
{
    frames_add_entry(&frames, FOLDER_MODE, "top");
    frames_add_leaf(&frames, FILE_MODE, "file", "text");
    frames_add_entry(&frames, S_IFLNK, "file");
    add_end();
    assert_fails(receive("copy"), EPROTO, "no target");
    assert_holds("copy/file", "text");
}

TEST(a_directory_that_was_there_keeps_its_mode)
{
    struct stat info;

    MUST(mkdir("copy", 0700) == 0);
    frames_add_entry(&frames, S_IFDIR | 0777, ".");
    add_end();
    assert_ok(receive("copy"));
    MUST(stat("copy", &info) == 0);
    ck_assert_uint_eq(info.st_mode & ACCESSPERMS, 0700);
}

TEST(a_file_that_breaks_off_leaves_the_old_one)
{
    frames_add_leaf(&frames, FILE_MODE, "top", "old");
    assert_ok(receive("copy"));
    frames_add_leaf(&frames, FILE_MODE, "top", "new");
    frames.size--;
    assert_fails(receive("copy"), ECONNRESET, "closed");
    assert_holds("copy", "old");
    ck_assert_int_eq(count_entries("."), 1);
}

static void add_nest(int depth)
{
    for (int i = 0; i < depth; i++)
        frames_add_entry(&frames, FOLDER_MODE, "d");
    for (int i = 0; i < depth; i++)
        add_end();
}

TEST(the_limit_on_depth_is_exact)
{
    add_nest(TREE_DEPTH_MAX);
    assert_ok(receive("copy"));
    add_nest(TREE_DEPTH_MAX + 1);
    assert_fails(receive("other"), ELOOP, "deeper than 256");
}

TEST(each_entry_takes_a_block_of_the_budget)
{
    add_nest(11);
    assert_ok(receive_within("copy", 11 * PAGE_BYTES));
    add_nest(11);
    assert_fails(receive_within("other", 10 * PAGE_BYTES), EFBIG, "limit of 40960 bytes");
}

static int write_tree(const char *destination, struct attribute_choices choices)
{
    AUTO(channel_close) struct channel channel = CHANNEL_INIT;

    deliver(&channel);
    return tree_write(&channel, destination, &choices, &err);
}

static int write_new_text(const char *destination, struct attribute_choices choices)
{
    frames_add_leaf(&frames, FILE_MODE, "file", "new");
    return write_tree(destination, choices);
}

static void assert_attributes(const char *path, mode_t mode, uid_t uid, gid_t gid)
{
    struct stat info;

    MUST(lstat(path, &info) == 0);
    ck_assert_uint_eq(info.st_mode & ALLPERMS, mode);
    ck_assert_uint_eq(info.st_uid, uid);
    ck_assert_uint_eq(info.st_gid, gid);
}

static void make_owned_file(const char *path)
{
    MUST(file_replace(AT_FDCWD, path, "old", 3, &err) == 0);
    if (chown(path, 7, 8) < 0)
        test_skip("only root can give a file away");
    MUST(chmod(path, 06750) == 0);
}

static const struct file_owner same_user = {7, 70}, other_user = {9, 90};

static const struct {
    struct attribute_choices choices;
    mode_t mode;
    struct file_owner owner;
} outcomes[] = {
    {{NULL, true}, 06750, {7, 8}},         {{NULL, false}, 0644, {7, 8}},
    {{&same_user, true}, 06750, {7, 8}},   {{&other_user, true}, 0750, {9, 90}},
    {{&other_user, false}, 0644, {9, 90}},
};

TEST_EACH(a_file_keeps_its_mode_and_owner_unless_they_are_given, outcomes)
{
    make_owned_file("file");
    assert_ok(write_new_text("file", outcomes[row].choices));
    assert_holds("file", "new");
    assert_attributes("file", outcomes[row].mode, outcomes[row].owner.uid, outcomes[row].owner.gid);
}

TEST(a_file_from_a_guest_keeps_the_hosts_owner_and_has_no_set_id_bit)
{
    make_owned_file("file");
    frames_add_leaf(&frames, S_IFREG | 06755, "file", "new");
    assert_ok(receive("file"));
    assert_attributes("file", 0755, 7, 8);
}

TEST(a_user_owns_what_is_made_and_nothing_else)
{
    make_owned_file("proof-of-root");
    umask(022);
    MUST(mkdir("old", 0700) == 0 && mkdir("shared", 0700) == 0);
    MUST(chown("shared", 0, 5) == 0 && chmod("shared", 02770) == 0);
    assert_ok(write_new_text("old/a//b/file", (struct attribute_choices){&other_user, true}));
    assert_attributes("old", 0700, 0, 0);
    assert_attributes("old/a", 0755, 9, 90);
    assert_attributes("old/a/b", 0755, 9, 90);
    assert_attributes("old/a/b/file", 0644, 9, 90);

    assert_ok(write_new_text("shared/a/file", (struct attribute_choices){&other_user}));
    assert_attributes("shared/a", 02755, 9, 5);
    assert_attributes("shared/a/file", 0644, 9, 5);
}

TEST(extended_attributes_are_kept_except_for_capabilities)
{
    static const uint32_t capability[5] = {0x02000000, 1};
    char value[8] = "";

    make_owned_file("file");
    if (setxattr("file", "user.note", "kept", 4, 0) < 0 ||
        setxattr("file", "security.capability", capability, sizeof capability, 0) < 0)
        test_skip("this file system takes no extended attributes");
    assert_ok(write_new_text("file", (struct attribute_choices){0}));
    ck_assert_int_eq(getxattr("file", "user.note", value, sizeof value), 4);
    ck_assert_str_eq(value, "kept");
    ck_assert_int_eq(getxattr("file", "security.capability", NULL, 0), -1);
}

TEST(a_write_follows_relative_and_dangling_links)
{
    MUST(mkdir("a", 0755) == 0 && mkdir("a/b", 0755) == 0 && symlink("a/b", "short") == 0);
    MUST(symlink("short/file", "first") == 0 && symlink("../new/end", "a/b/file") == 0);
    assert_ok(write_new_text("first", (struct attribute_choices){0}));
    assert_holds("a/new/end", "new");

    MUST(file_replace(AT_FDCWD, "a/new/end", "old", 3, &err) == 0);
    assert_ok(write_new_text("short", (struct attribute_choices){0}));
    assert_holds("a/new/end", "new");
    assert_holds("first", "new");
}

TEST(the_limit_on_a_chain_of_links_is_exact)
{
    char name[8], target[8];

    for (int i = 1; i <= LINK_CHAIN_MAX + 1; i++) {
        text_format(name, sizeof name, "%d", i);
        text_format(target, sizeof target, "%d", i - 1);
        MUST(symlink(target, name) == 0);
    }
    assert_fails(write_new_text(name, (struct attribute_choices){0}), ELOOP, "more than 40");
    assert_ok(write_new_text(target, (struct attribute_choices){0}));
    assert_holds("0", "new");
}

static const struct {
    const char *target;
    int code;
    const char *words;
} bad_links[] = {{"link", ELOOP, "form a loop"},
                 {"absent/", EEXIST, "not a file"},
                 {"pipe", EEXIST, "not a file"}};

TEST_EACH(a_link_that_leads_to_no_place_for_a_file_is_refused, bad_links)
{
    MUST(mkfifo("pipe", 0600) == 0 && symlink(bad_links[row].target, "link") == 0);
    assert_fails(write_new_text("link", (struct attribute_choices){0}), bad_links[row].code,
                 bad_links[row].words);
    ck_assert_int_eq(count_entries("."), 2);
}

TEST(a_tree_that_is_written_replaces_the_links_inside_it)
{
    MUST(mkdir("top", 0755) == 0 && symlink("../outside", "top/file") == 0);
    frames_add_entry(&frames, FOLDER_MODE, "top");
    frames_add_leaf(&frames, FILE_MODE, "file", "new");
    add_end();
    assert_ok(write_tree(".", (struct attribute_choices){0}));
    assert_holds("top/file", "new");
    ck_assert_int_eq(count_entries("."), 1);
}

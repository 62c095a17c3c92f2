/* Fuzzes the conversion of a tar archive into a tree. A tree that it makes has plain names, and
 * closes each entry that it opens. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "guest/agent/archive.h"
#include "guest/tree.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fakes/frames.h"

/* A sparse entry can stand for any number of zeros. The tree's file ends here, as a disk would. */
#define TREE_SIZE_MAX (4 * MIB)

static void open_file(struct channel *channel)
{
    struct error err;

    MUST(channel_open(channel, memfd_create("frames", 0), FRAME_MAX, &err) == 0);
}

static void rewind_file(struct channel *channel)
{
    MUST(lseek(channel->fd, 0, SEEK_SET) == 0);
}

/* The seed is what the agent itself makes of a small tree. */
void fuzz_start(void)
{
    AUTO(channel_close) struct channel tree = CHANNEL_INIT, archive = CHANNEL_INIT;
    static struct frames frames;
    char long_name[200] = "";
    struct frame frame;
    struct error err;

    memset(long_name, 'n', sizeof long_name - 1);
    frames_add_entry(&frames, S_IFDIR | 0755, "top");
    frames_add_entry(&frames, S_IFDIR | 0700, "folder");
    frames_add_leaf(&frames, S_IFREG | 0644, long_name, "");
    frames_add_text(&frames, FRAME_END, "");
    frames_add_leaf(&frames, S_IFLNK, "link", long_name);
    frames_add_text(&frames, FRAME_END, "");
    open_file(&tree);
    open_file(&archive);
    MUST(channel_write(&tree, frames.data, frames.size, &err) == 0);
    rewind_file(&tree);
    MUST(archive_pack(&tree, &archive, &err) == 0);
    rewind_file(&archive);
    MUST(channel_expect(&archive, FRAME_DATA, &frame, &err) == 0);
    fuzz_seed(frame.data, frame.size);
    MUST(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
}

static void check_tree(struct channel *tree)
{
    struct entry entry;
    struct frame frame;
    struct error err;
    long depth = 0;

    do {
        MUST(channel_receive(tree, &frame, &err) == 0);
        depth += (frame.type == FRAME_ENTRY) - (frame.type == FRAME_END);
        MUST(frame.type != FRAME_ENTRY || entry_read(&frame, &entry, &err));
    } while (depth > 0);
    MUST(depth == 0 && channel_receive(tree, &frame, &err) < 0);
}

void fuzz_one(struct input input)
{
    AUTO(channel_close) struct channel tree = CHANNEL_INIT, archive = CHANNEL_INIT;
    struct rlimit usual;
    struct error err;

    open_file(&tree);
    open_file(&archive);
    MUST(channel_send(&archive, FRAME_DATA, input.data, MIN(input.size, FRAME_MAX), NULL, 0,
                      &err) == 0);
    MUST(channel_send_empty(&archive, FRAME_END, &err) == 0);
    rewind_file(&archive);

    MUST(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    MUST(setrlimit(RLIMIT_FSIZE, &(struct rlimit){TREE_SIZE_MAX, usual.rlim_max}) == 0);
    int result = archive_unpack(&archive, &tree, "top", &err);
    MUST(setrlimit(RLIMIT_FSIZE, &usual) == 0);

    rewind_file(&tree);
    if (result == 0)
        check_tree(&tree);
    else
        MUST(err.code != 0 && err.message[0]);
}

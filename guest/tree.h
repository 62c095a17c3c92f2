/* Sends and receives a file or a whole directory tree as frames, in bounded memory. Both ends of a
 * copy use this code.
 *
 * Files, directories and symbolic links are copied, with their permissions and modification times.
 * Owners, set-id bits, sockets, pipes and devices are not. A file that is replaced keeps its owner
 * and its extended attributes. */
#pragma once

#include <sys/stat.h>

#include "guest/attributes.h"
#include "guest/channel.h"

/* Sends a FRAME_ENTRY. */
int entry_send(struct channel *channel, const char *name, const struct stat *info,
               struct error *err);
/* Parses a FRAME_ENTRY, and returns the entry's name, which is a single path component. Returns
 * NULL on failure. */
const char *entry_read(struct frame *frame, struct entry *entry, struct error *err);

/* Computes the name that a copy of `path` gets inside a directory. The name "." means that the
 * contents of `path` go directly into that directory. */
void tree_name(const char *path, char name[NAME_MAX + 1]);

/* Sends the file or directory at `path`. It follows `path` itself if that is a symbolic link, but
 * follows no link below it. */
int tree_send(struct channel *channel, const char *path, struct error *err);

/* Receives a tree and stores it as `destination`. If that is a directory or ends in a slash, the
 * tree is stored inside it under `name`, or under the sender's name if `name` is NULL. Missing
 * parents are created, and each file appears atomically. This follows no link in the tree or below
 * the destination, so it writes nothing elsewhere. It fails with EFBIG once it has received more
 * than `budget` bytes. */
int tree_receive(struct channel *channel, const char *destination, const char *name,
                 uint64_t budget, struct error *err);

/* The most links that can wait for a directory that comes later in the tree. Further ones are
 * skipped. */
#define WAITING_LINKS_MAX 1024
/* The most links that may be dangling when they arrive, if the tree's top directory existed before
 * the copy. Further ones are skipped. */
#define DANGLING_LINKS_MAX 16384

/* Restrictions on a tree that a guest sends to the host. */
struct tree_guard {
    mode_t umask;
    /* Is called for each link that is skipped because it could lead out of the tree. If this is
     * NULL, every link is created. */
    void (*leave_out)(void *context, const char *path, const char *target);
    void *context;
};

/* Works like tree_receive, but applies `guard`. Use it for a tree that programs on the host will
 * use. */
int tree_receive_guarded(struct channel *channel, const char *destination, const char *name,
                         uint64_t budget, const struct tree_guard *guard, struct error *err);

/* Stores a tree from the host in the guest, under the sender's name and with no budget. Unlike
 * tree_receive, it writes a single file to the link's target if the destination is a symbolic
 * link. */
int tree_write(struct channel *channel, const char *destination,
               const struct attribute_choices *choices, struct error *err);

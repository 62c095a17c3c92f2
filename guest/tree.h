/* A file or a whole tree as frames, in bounded memory. Both ends of a copy use this code.
 *
 * Files, directories and symbolic links travel, with their permissions and modification times.
 * Owners, set-id bits, sockets, pipes and devices do not. A file that is replaced keeps its owner
 * and its extended attributes. */
#pragma once

#include <sys/stat.h>

#include "guest/attributes.h"
#include "guest/channel.h"

/* Sends a FRAME_ENTRY. */
int entry_send(struct channel *channel, const char *name, const struct stat *info,
               struct error *err);
/* Reads a FRAME_ENTRY, and returns its name: one component of a path, or NULL on failure. */
const char *entry_read(struct frame *frame, struct entry *entry, struct error *err);

/* The name that a copy of `path` gets inside a directory; "." for the directory's contents. */
void tree_name(const char *path, char name[NAME_MAX + 1]);

/* Follows `path` if it is a link, and no link below it. */
int tree_send(struct channel *channel, const char *path, struct error *err);

/* Stores a tree as `destination`, or inside it if that is a directory or ends in a slash, and
 * then under `name`; NULL trusts the sender's. Missing parents are made, and each file appears
 * whole. It follows no link that the tree holds or meets, so it writes nothing elsewhere.
 * It fails with EFBIG once it has taken `budget` bytes. */
int tree_receive(struct channel *channel, const char *destination, const char *name,
                 uint64_t budget, struct error *err);

/* So many links can wait for a directory that comes later. Any more are left out. */
#define WAITING_LINKS_MAX 1024
/* So many can dangle as they arrive in a directory that was there before. Any more are left out. */
#define DANGLING_LINKS_MAX 16384

/* What a guest may not choose about a tree on the host. */
struct tree_guard {
    mode_t umask;
    /* Is told of each link that is left out, because it could lead out of the tree. With NULL,
     * every link is made. */
    void (*leave_out)(void *context, const char *path, const char *target);
    void *context;
};

/* As tree_receive, for a tree that programs on the host will use. */
int tree_receive_guarded(struct channel *channel, const char *destination, const char *name,
                         uint64_t budget, const struct tree_guard *guard, struct error *err);

/* Stores a tree from the host in the guest, under the sender's name and with no budget. Unlike
 * tree_receive, it writes a single file through a link that is in its place. */
int tree_write(struct channel *channel, const char *destination,
               const struct attribute_choices *choices, struct error *err);

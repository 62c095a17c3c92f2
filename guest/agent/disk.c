#include "guest/agent/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/text.h"
#include "guest/agent/files.h"
#include "guest/agent/heartbeat.h"
#include "guest/agent/hosts.h"
#include "guest/strings.h"

int disk_open(struct error *err)
{
    int disk = open_tree(AT_FDCWD, "/", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    return disk < 0 ? error_errno(err, "cannot open the root disk") : disk;
}

int disk_open_parent(int disk, const char *path, const char **name)
{
    struct open_how how = {O_RDONLY | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
    const char *slash = strrchr(path, '/');
    char parent[PATH_MAX];

    *name = !slash ? path : slash[1] ? slash + 1 : ".";
    text_format(parent, sizeof parent, "/%.*s", slash ? (int)(slash - path) : 0, path);
    return (int)syscall(SYS_openat2, disk, parent, &how, sizeof how);
}

/* The parts that do not exist are kept as they are, since they may have been deleted. So is a link
 * at the end, unless a slash follows it. */
int disk_resolve(struct channel *channel, const char *path, struct error *err)
{
    char start[PATH_MAX], real[PATH_MAX];
    struct stat info, root;
    size_t length = strlen(path);
    bool is_link = lstat(path, &info) == 0 && S_ISLNK(info.st_mode);

    text_copy(start, sizeof start, path);
    for (; is_link || !realpath(start, real); is_link = false) {
        length = (size_t)((const char *)memrchr(path, '/', length) - path);
        start[MAX(length, 1)] = '\0';
    }
    if (stat(real, &info) < 0 || stat("/", &root) < 0 || info.st_dev != root.st_dev)
        return error_set(err, EINVAL, "%s is not on the sandbox's disk", path);

    text_copy(start, sizeof start, path + length);
    for (char *rest = start, *part; (part = strsep(&rest, "/"));) {
        if (part[0] && strcmp(part, ".") != 0 &&
            (strcmp(part, "..") == 0 ||
             !text_append(real, sizeof real, "%s%s", real[1] ? "/" : "", part)))
            return error_set(err, ENOENT, "there is no %s", path);
    }
    return channel_send(channel, FRAME_DATA, real, strlen(real), NULL, 0, err);
}

int disk_send_file(struct channel *channel, const char *path, struct error *err)
{
    AUTO_CLOSE int disk = disk_open(err);
    const char *name;

    TRY(disk);

    AUTO_CLOSE int parent = disk_open_parent(disk, path, &name);
    AUTO_CLOSE int file = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return files_send_extents(channel, file, path, err);
}

/* Pieces that are all zeros are passed over, so that a hole costs nothing and equals written zeros.
 */
static int hash_file(struct heartbeat *heartbeat, int file, XXH3_state_t *state, struct error *err)
{
    char piece[FRAME_MAX];
    uint64_t size;

    TRY(file_size(file, &size, err));
    XXH3_128bits_update(state, &size, sizeof size);
    for (uint64_t at = 0, end; at < size && file_find_data(file, size, &at, &end);) {
        for (at -= at % sizeof piece; at < end; at += sizeof piece) {
            ssize_t count = pread(file, piece, sizeof piece, (off_t)at);

            if (count < 0)
                return error_errno(err, "cannot read it");
            if (count > 0 && (piece[0] || memcmp(piece, piece + 1, (size_t)count - 1) != 0)) {
                XXH3_128bits_update(state, &at, sizeof at);
                XXH3_128bits_update(state, piece, (size_t)count);
            }
            if (clock_now() >= heartbeat->due)
                TRY(heartbeat_await(heartbeat, -1, 0, err));
        }
    }
    return 0;
}

/* The line with the guest's own name is no change of the user's. */
static int hash_hosts(int file, XXH3_state_t *state, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};

    TRY(hosts_read_without_name(file, &text, err));
    XXH3_128bits_update(state, text.data, text.size);
    return 0;
}

static int send_digest(struct heartbeat *heartbeat, int disk, const char *path, struct error *err)
{
    const char *name;
    AUTO_CLOSE int parent = disk_open_parent(disk, path, &name);
    AUTO_CLOSE int file = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    XXH3_state_t state;
    struct stat info;

    /* The file may have been replaced since the survey. */
    if (fstat(file, &info) < 0 || !S_ISREG(info.st_mode))
        return channel_send_empty(heartbeat->channel, FRAME_DATA, err);
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    if ((strcmp(path, HOSTS) == 0 ? hash_hosts(file, &state, err)
                                  : hash_file(heartbeat, file, &state, err)) < 0)
        return error_wrap(err, "%s", path);

    XXH128_hash_t digest = XXH3_128bits_digest(&state);
    _Static_assert(sizeof digest == FILE_DIGEST_SIZE, "the protocol has its size");
    return channel_send(heartbeat->channel, FRAME_DATA, &digest, sizeof digest, NULL, 0, err);
}

int disk_send_digests(struct channel *channel, struct frame *request, struct error *err)
{
    struct heartbeat heartbeat = heartbeat_start(channel);
    AUTO_CLOSE int disk = disk_open(err);
    struct strings paths;

    TRY(disk);
    TRY(strings_open(&paths, request, err));
    for (const char *path; (path = strings_next(&paths));)
        TRY(send_digest(&heartbeat, disk, path, err));
    return 0;
}

#include "guest/links.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/text.h"

#define TRIES_MAX 64

/* This retries on EAGAIN, which the kernel returns for a path with ".." if anything on the host is
 * renamed or mounted during the lookup. */
static int open_beneath(int top, const char *path, uint64_t flags, uint64_t resolve)
{
    struct open_how how = {flags | O_CLOEXEC, .resolve = RESOLVE_BENEATH | resolve};
    int fd, tries = 0;

    do
        fd = (int)syscall(SYS_openat2, top, path, &how, sizeof how);
    while (fd < 0 && errno == EAGAIN && ++tries < TRIES_MAX);
    return fd;
}

/* Returns why `path` cannot be reached, as an errno value, or 0. */
static int probe(int top, const char *path, uint64_t resolve)
{
    AUTO_CLOSE int fd = open_beneath(top, path, O_PATH, resolve);

    return fd < 0 ? errno : 0;
}

/* Returns the length of `path` up to and including its last slash, or 0 if it has none. */
static int parent_length(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? (int)(slash + 1 - path) : 0;
}

/* Returns the length of `path` up to and including its last ".." component, or 0 if it has none.
 * The first component must not be "..". */
static size_t climb_length(const char *path)
{
    size_t length = 0;

    for (const char *at = path; (at = strstr(at, "/..")); at += strlen("/..")) {
        if (at[3] == '/' || at[3] == '\0')
            length = (size_t)(at + 3 - path);
    }
    return length;
}

enum link_reach link_judge(int top, const char *path, const char *target)
{
    char route[PATH_MAX];

    if (target[0] == '/' ||
        !text_format(route, sizeof route, "./%.*s%s", parent_length(path), path, target))
        return LINK_OUTSIDE;

    /* The destination may already contain the host's own links, so the kernel resolves the path. It
     * is acceptable for the link to dangle or to be part of a loop. */
    int failure = probe(top, route, 0);
    if (failure && failure != ENOENT && failure != ENOTDIR && failure != ELOOP)
        return LINK_OUTSIDE;

    enum link_reach inside = failure ? LINK_DANGLING : LINK_INSIDE;
    route[climb_length(route)] = '\0';
    failure = route[0] ? probe(top, route, RESOLVE_NO_SYMLINKS) : 0;
    return failure == 0 ? inside : failure == ENOENT ? LINK_UNDECIDED : LINK_OUTSIDE;
}

int link_open_parent(int top, const char *path)
{
    char parent[PATH_MAX];

    text_format(parent, sizeof parent, "./%.*s", parent_length(path), path);
    return open_beneath(top, parent, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
}

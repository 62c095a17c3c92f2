#include "snapshot/note.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

struct identity {
    uint64_t inode, size;
    struct timespec modified;
};

struct note {
    struct identity of;
    uint8_t value[NOTE_SIZE_MAX];
};

static bool identify(int fd, struct identity *identity)
{
    struct stat info;

    if (fstat(fd, &info) < 0)
        return false;
    *identity = (struct identity){info.st_ino, (uint64_t)info.st_size, info.st_mtim};
    return true;
}

bool note_read(int fd, const char *attribute, void *value, size_t size)
{
    struct identity now;
    struct note kept;

    if (!identify(fd, &now) ||
        fgetxattr(fd, attribute, &kept, sizeof kept) != (ssize_t)(sizeof now + size) ||
        memcmp(&kept.of, &now, sizeof now) != 0)
        return false;
    memcpy(value, kept.value, size);
    return true;
}

void note_write(int fd, const char *attribute, const void *value, size_t size)
{
    struct note note;

    memcpy(note.value, value, size);
    if (identify(fd, &note.of))
        fsetxattr(fd, attribute, &note, sizeof note.of + size, 0);
}

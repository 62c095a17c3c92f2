#include "tests/unit/fakes/files.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/io.h"
#include "base/text.h"

static char scratch[PATH_MAX];
static pid_t scratch_owner;

void give_up(const char *condition, const char *file, int line)
{
    dprintf(STDOUT_FILENO, "%s:%d: expected %s (errno is %d)\n", file, line, condition, errno);
    abort();
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *place)
{
    (void)info, (void)type, (void)place;
    return remove(path);
}

static void remove_scratch(void)
{
    if (getpid() == scratch_owner)
        nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

const char *scratch_folder(void)
{
    const char *parent = getenv("TMPDIR");

    if (!scratch_owner) {
        text_format(scratch, sizeof scratch, "%s/dayfly-test-XXXXXX",
                    parent && parent[0] == '/' ? parent : P_tmpdir);
        MUST(mkdtemp(scratch) && atexit(remove_scratch) == 0);
        scratch_owner = getpid();
    }
    return scratch;
}

int file_holding(const void *data, size_t size)
{
    int fd = memfd_create("test", MFD_CLOEXEC);

    MUST(fd >= 0);
    patch(fd, 0, data, size);
    return fd;
}

int file_behind_link(int folder, const char *name)
{
    int fd = file_holding("", 0);
    char path[32];

    text_format(path, sizeof path, "/proc/self/fd/%d", fd);
    MUST(symlinkat(path, folder, name) == 0);
    return fd;
}

int layer_holding(const uint8_t *image, const struct layer_index *index)
{
    int fd = file_holding("", 0);
    struct error err;

    for (size_t i = 0; image && i < index->count; i++) {
        const struct layer_run *run = &index->runs[i];
        uint64_t start = run->first * PAGE_BYTES;

        if (run->kind == RUN_DATA)
            patch(fd, start, image + start, MIN(run->count * PAGE_BYTES, index->size - start));
    }
    MUST(layer_write_index(fd, index, &err) == 0);
    return fd;
}

int state_holding(const struct state_writer *writer)
{
    int fd = file_holding("", 0);
    struct error err;

    MUST(state_write(writer, fd, &err) == 0 && lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}

uint64_t length_of(int fd)
{
    struct error err;
    uint64_t length;

    MUST(file_size(fd, &length, &err) == 0);
    return length;
}

void patch(int fd, uint64_t offset, const void *data, size_t size)
{
    MUST(io_pwrite(fd, data, size, offset) == 0);
}

struct state_reader state_reread(struct state_writer *writer)
{
    AUTO_CLOSE int fd = state_holding(writer);
    struct state_reader reader = {0};
    struct error err;

    MUST(state_read(&reader, fd, &err) == 0);
    state_writer_free(writer);
    return reader;
}

void send_text(int fd, const char *text)
{
    MUST(send(fd, text, strlen(text), MSG_NOSIGNAL | MSG_DONTWAIT) == (ssize_t)strlen(text));
}

const char *receive_text(int fd)
{
    static char text[64 * KIB];
    ssize_t size = recv(fd, text, sizeof text - 1, MSG_DONTWAIT);

    text[MAX(size, 0)] = '\0';
    return text;
}

bool at_end(int fd)
{
    char byte;
    ssize_t size = recv(fd, &byte, 1, MSG_DONTWAIT | MSG_PEEK);

    return size == 0 || (size < 0 && errno == ECONNRESET);
}

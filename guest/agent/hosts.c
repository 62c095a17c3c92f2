#include "guest/agent/hosts.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/io.h"
#include "base/lines.h"
#include "base/log.h"
#include "base/text.h"
#include "guest/agent/interfaces.h"

#define HOSTS_SIZE_MAX (16 * MIB)
#define ADDED_SIZE_MAX 256
#define OWN_MARK " # this sandbox"
#define BLANKS " \t\r"

static bool libc_knows_name;

/* Returns true if `wanted` occurs in `words` before any comment. It modifies `words`. */
static bool has_word(char *words, const char *wanted)
{
    words[strcspn(words, "#")] = '\0';
    for (const char *word; (word = strsep(&words, BLANKS));) {
        if (strcasecmp(word, wanted) == 0)
            return true;
    }
    return false;
}

struct localhost {
    bool v4, v6;
};

static void note_localhost(struct localhost *found, const char *start, size_t length)
{
    char line[KIB], *names;
    struct in6_addr v6;
    struct in_addr v4;

    text_format(line, sizeof line, "%.*s", (int)length, start);
    line[strcspn(line, "\n")] = '\0';

    const char *address = strtok_r(line, BLANKS, &names);
    if (!address || !has_word(names, "localhost"))
        return;
    found->v4 |= inet_pton(AF_INET, address, &v4) == 1;
    found->v6 |= inet_pton(AF_INET6, address, &v6) == 1;
}

/* Writes the file's new contents into `next`, and returns their size. `next` must have room for
 * ADDED_SIZE_MAX more bytes than `old` has. */
static size_t compose(char *next, const struct blob *old, const char *name, const char *address)
{
    const char *end = (const char *)old->data + old->size;
    struct localhost found = {0};
    char added[ADDED_SIZE_MAX] = "", *at = next;

    for (const char *line = (const char *)old->data, *after; line < end; line = after) {
        const char *newline = memchr(line, '\n', (size_t)(end - line));

        after = newline ? newline + 1 : end;
        if (memmem(line, (size_t)(after - line), OWN_MARK "\n", strlen(OWN_MARK "\n")))
            continue;
        note_localhost(&found, line, (size_t)(after - line));
        at = mempcpy(at, line, (size_t)(after - line));
    }
    if (!found.v4)
        text_append(added, sizeof added, "127.0.0.1\tlocalhost\n%s",
                    found.v6 ? "" : "::1\tlocalhost\n");
    if (name)
        text_append(added, sizeof added, "%s\t%s" OWN_MARK "\n", address, name);
    if (added[0] && at > next && at[-1] != '\n')
        *at++ = '\n';
    return (size_t)((char *)mempcpy(at, added, strlen(added)) - next);
}

int hosts_read_without_name(int fd, struct blob *text, struct error *err)
{
    AUTO(blob_free) struct blob whole = {0};

    TRY(file_read_fd(fd, HOSTS_SIZE_MAX, &whole, err));
    if (!(text->data = calloc(1, whole.size + ADDED_SIZE_MAX)))
        return error_set(err, ENOMEM, "out of memory");
    text->size = compose((char *)text->data, &whole, NULL, NULL);
    return 0;
}

/* A link to a regular file is followed. Anything else that is not a regular file is replaced by a
 * new file. */
static int open_hosts(const char *path, struct error *err)
{
    struct stat info;

    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode))
        (void)remove(path);

    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    return fd < 0 ? error_errno(err, "cannot open %s", path) : fd;
}

/* The file is edited in place, so that it keeps its owner and mode, and so that it may be a mount
 * point. */
int hosts_update(const char *path, const char *name, const char *address, struct error *err)
{
    AUTO(blob_free) struct blob old = {0};
    AUTO_CLOSE int fd = open_hosts(path, err);

    TRY(fd);
    if (file_read_fd(fd, HOSTS_SIZE_MAX, &old, err) < 0)
        return error_wrap(err, "%s", path);

    AUTO_FREE char *next = malloc(old.size + ADDED_SIZE_MAX);
    if (!next)
        return error_set(err, ENOMEM, "out of memory");

    size_t size = compose(next, &old, name, address), same = 0;
    while (same < MIN(size, old.size) && next[same] == (char)old.data[same])
        same++;
    if ((same < size && io_pwrite(fd, next + same, size - same, same) < 0) ||
        (size < old.size && ftruncate(fd, (off_t)size) < 0))
        return error_errno(err, "cannot write %s", path);
    return 0;
}

/* Returns true if nss-myhostname is both enabled and installed. Some images list it in
 * nsswitch.conf but do not have it. */
static bool has_myhostname(void)
{
    AUTO(blob_free) struct blob text = {0};
    AUTO(globfree) glob_t found = {0};

    if (glob("{/usr,}/lib{,64}/{,*/}libnss_myhostname.so.2", GLOB_BRACE, NULL, &found) != 0 ||
        file_read(AT_FDCWD, "/etc/nsswitch.conf", 64 * KIB, &text, &(struct error){0}) < 0)
        return false;
    for (char *rest = (char *)text.data; rest;) {
        char *line = lines_next(&rest);

        if (text_after(line, "hosts:"))
            return has_word(line + strlen("hosts:"), "myhostname");
    }
    return false;
}

static void update(const char *name)
{
    struct in_addr own = interfaces_own_address();
    char address[INET_ADDRSTRLEN];
    struct error err;

    if (hosts_update(HOSTS, name, inet_ntop(AF_INET, &own, address, sizeof address), &err) < 0)
        log_failure(&err);
}

void hosts_init(void)
{
    libc_knows_name = has_myhostname();
    mkdir("/etc", 0755);
    update(NULL);
}

void hosts_follow_name(void)
{
    char name[HOST_NAME_MAX + 1];

    if (!libc_knows_name && gethostname(name, sizeof name) == 0)
        update(name);
}

#include "guest/agent/group.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/io.h"
#include "base/text.h"
#include "guest/agent/boot.h"

#define KILL_WAIT_MS 3000
/* A command may use the kernel's task limit divided by this number, so that other commands can
 * still start during a fork bomb. */
#define TASK_SHARE 4

struct name {
    char text[32];
};

struct leftover {
    unsigned number;
    SLIST_ENTRY(leftover) link;
};

static int root = -1;
static char task_limit[24];
static SLIST_HEAD(leftovers, leftover) leftovers;
static pthread_mutex_t leftovers_lock = PTHREAD_MUTEX_INITIALIZER;

static struct name name_of(unsigned number)
{
    struct name name;

    text_format(name.text, sizeof name.text, "command-%u", number);
    return name;
}

int groups_init(struct error *err)
{
    AUTO(blob_free) struct blob tasks = {0};

    TRY(file_read(AT_FDCWD, "/proc/sys/kernel/threads-max", 32, &tasks, err));
    text_format(task_limit, sizeof task_limit, "%lu",
                strtoul((char *)tasks.data, NULL, 10) / TASK_SHARE);
    TRY(root = folder_make(AT_FDCWD, CGROUP_ROOT, 0755, err));
    return file_set(root, "cgroup.subtree_control", "+pids", err);
}

int group_open(struct group *group, struct error *err)
{
    static atomic_uint count;

    if (group->fd >= 0)
        return 0;
    group->number = count++;
    TRY(group->fd = folder_make(root, name_of(group->number).text, 0755, err));
    return file_set(group->fd, "pids.max", task_limit, err);
}

static bool try_to_remove(unsigned number)
{
    return unlinkat(root, name_of(number).text, AT_REMOVEDIR) == 0 || errno == ENOENT;
}

void group_close(struct group *group)
{
    if (group->fd < 0)
        return;
    fd_close(&group->fd);

    struct leftover *added = malloc(sizeof *added);
    pthread_mutex_lock(&leftovers_lock);
    if (added) {
        added->number = group->number;
        SLIST_INSERT_HEAD(&leftovers, added, link);
    }
    for (struct leftover **link = &SLIST_FIRST(&leftovers), *one; (one = *link);) {
        if (try_to_remove(one->number)) {
            *link = SLIST_NEXT(one, link);
            free(one);
        } else {
            link = &SLIST_NEXT(one, link);
        }
    }
    pthread_mutex_unlock(&leftovers_lock);
}

static bool reports_empty(int events)
{
    char text[64] = "";

    return pread(events, text, sizeof text - 1, 0) > 0 && strstr(text, "populated 0");
}

bool group_is_empty(const struct group *group)
{
    AUTO_CLOSE int events = openat(group->fd, "cgroup.events", O_RDONLY | O_CLOEXEC);

    return reports_empty(events);
}

uint64_t group_cpu_ms(const struct group *group)
{
    AUTO(blob_free) struct blob text = {0};

    if (file_read(group->fd, "cpu.stat", 4 * KIB, &text, &(struct error){0}) < 0)
        return 0;
    return strtoull(text_after((const char *)text.data, "usage_usec ") ?: "", NULL, 10) / 1000;
}

int group_kill_members(unsigned number)
{
    char path[2 * sizeof(struct name)];

    text_format(path, sizeof path, "%s/cgroup.kill", name_of(number).text);
    return file_set(root, path, "1", &(struct error){0});
}

void group_kill(struct group *group)
{
    AUTO_CLOSE int events = openat(group->fd, "cgroup.events", O_RDONLY | O_CLOEXEC);
    int64_t deadline = deadline_in_ms(KILL_WAIT_MS);

    if (events >= 0 && group_kill_members(group->number) == 0) {
        while (!reports_empty(events) && clock_now() < deadline)
            io_wait(events, POLLPRI, deadline);
    }
    group_close(group);
}

/* This reads the kernel's log, and only once a command has died of SIGKILL. A memory cgroup would
 * count the kills exactly, but it would slow the start of every command. */
#include "guest/agent/oom.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"

#define KILL_MESSAGE "ut of memory: Killed process "
#define RECORD_MAX (8 * KIB)
/* The log's clock is not quite CLOCK_MONOTONIC. */
#define CLOCK_SLACK_NS NS_PER_SECOND

/* Returns the pid whose kill the record reports, or 0 if it reports none since that time. A record
 * starts with its priority, its sequence number and its time in microseconds. */
static long victim_in(const char *record, int64_t since)
{
    const char *message = strstr(record, KILL_MESSAGE);
    const char *sequence = strchr(record, ',');
    const char *time = sequence ? strchr(sequence + 1, ',') : NULL;

    if (!message || !time || strtoll(time + 1, NULL, 10) < since / 1000)
        return 0;
    return strtol(message + strlen(KILL_MESSAGE), NULL, 10);
}

bool oom_explains(struct exit exit, pid_t pid, int64_t started)
{
    if (exit.status != 128 + SIGKILL || exit.timed_out)
        return false;

    AUTO_FREE char *record = malloc(RECORD_MAX + 1);
    AUTO_CLOSE int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    /* EPIPE says that some records were overwritten. */
    for (ssize_t size; record && ((size = read(log, record, RECORD_MAX)) > 0 || errno == EPIPE);) {
        record[MAX(size, 0)] = '\0';

        /* A child is younger than its parent, and so has a higher pid. */
        if (victim_in(record, started - CLOCK_SLACK_NS) >= pid)
            return true;
    }
    return false;
}

/* Helpers for arithmetic and for scope-based cleanup, which all of Dayfly uses. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define PAGE_BYTES (4 * KIB)
#define HUGE_PAGE_BYTES (2 * MIB)

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define ALIGN_DOWN(value, unit) ((value) / (unit) * (unit))
#define ALIGN_UP(value, unit) ALIGN_DOWN((value) + (unit)-1, unit)
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

/* Closes *fd unless it is -1, and leaves it -1. */
static inline void fd_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Returns *fd for a new owner, and sets *fd to -1. */
static inline int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void pointer_free(void *pointer)
{
    free(*(void **)pointer);
}

#define AUTO(release) __attribute__((cleanup(release), unused))
#define AUTO_CLOSE AUTO(fd_close)
#define AUTO_FREE AUTO(pointer_free)

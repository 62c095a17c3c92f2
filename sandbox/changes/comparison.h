/* Finds how the files of two guests differ.
 *
 * A file that has the same inode and ctime in both has not changed. No program can set a ctime, so
 * that holds even if its size and its mtime were kept. Where those differ and all else is equal,
 * the digests of the contents decide. */
#pragma once

#include "sandbox/changes/survey.h"

#define COMPARISON_BYTES_MAX (256 * MIB) /* for the differences, with their paths */

struct file_version {
    struct file_facts facts; /* its mode is 0 if there is no such file */
    const char *target;      /* of a link; otherwise empty */
};

struct difference {
    struct file_version before, after;
    bool is_change; /* if it is false, the file was only touched, or rewritten as it was */
    char path[];
};

/* A zeroed comparison is safe to free. */
struct comparison {
    struct difference **each; /* in the order of a survey */
    size_t count, capacity, bytes;
    bool found_top; /* either guest has the path that was compared */
};

int comparison_make(struct comparison *comparison, dayfly_sandbox *before, dayfly_sandbox *after,
                    const char *top);
void comparison_free(struct comparison *comparison);

/* Has `resolver` resolve `path`, stores that in `top`, and compares it. `path` is NULL for the
 * whole disk. Fails with ENOENT if neither guest has it. */
int comparison_make_of_path(struct comparison *comparison, dayfly_sandbox *before,
                            dayfly_sandbox *after, dayfly_sandbox *resolver, const char *path,
                            char top[PATH_MAX]);

/* Returns the difference at that path, or NULL. */
struct difference *comparison_find(const struct comparison *comparison, const char *path);

/* Returns 1 if the two versions of a path are equal, and 0 if not. */
int comparison_are_equal(const char *path, dayfly_sandbox *one, const struct file_version *ones,
                         dayfly_sandbox *other, const struct file_version *others);

/* Reports a change to a caller of the library. */
int comparison_report(const struct difference *difference, dayfly_difference_fn *report,
                      void *context);

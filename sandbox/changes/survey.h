/* Reads a guest's description of the files on its disk. The guest may be hostile, so each path must
 * be plain, lie under the path that was asked for, and come in order. */
#pragma once

#include "sandbox/guest_request.h"

#define SURVEY_FEATURE "a diff"
#define SURVEY_FILES_MAX (UINT64_C(1) << 23)

struct survey {
    struct guest_request request;
    const char *top;
    struct frame batch;
    uint64_t count;

    /* The current file. `path` is empty after the last one. */
    char path[PATH_MAX];
    const char *target;
    struct file_facts facts;
};

/* Asks the guest for the absolute path, without links, that `given` stands for. */
int survey_resolve(dayfly_sandbox *sandbox, const char *given, char path[PATH_MAX]);

/* Sends the request. `top` must outlive the survey. Call survey_next for the first file. */
int survey_open(struct survey *survey, dayfly_sandbox *sandbox, const char *top);
int survey_next(struct survey *survey);
void survey_close(struct survey *survey);

/* Orders paths as a survey does: by their bytes, with a directory's contents right after it. */
int survey_compare_paths(const char *one, const char *other);

/* True if `path` is `top`, or lies below it. */
bool survey_is_within(const char *path, const char *top);

/* Reads the parts of a multipart/form-data body as they arrive, in a buffer of fixed size. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "service/front/e2b/source.h"

#define MULTIPART_BOUNDARY_MAX 70
#define MULTIPART_HEAD_MAX (16 * KIB)

struct multipart {
    struct source part; /* the contents of the current part */
    bool is_file;       /* it is the form's field "file" */
    char filename[PATH_MAX];

    struct source *body;
    char delimiter[MULTIPART_BOUNDARY_MAX + 5];
    size_t start, end; /* the unread part of `buffer` */
    char buffer[64 * KIB];
};

/* Takes the boundary from the value of a Content-Type header. */
int multipart_open(struct multipart *multipart, struct source *body, const char *content_type,
                   struct error *err);

/* Skips to the next part. Returns 1 if there is one, and 0 after the last. */
int multipart_advance(struct multipart *multipart, struct error *err);

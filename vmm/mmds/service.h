/* Handles the metadata service's HTTP requests. */
#pragma once

#include "vmm/mmds/mmds.h"

/* The largest request, including its headers and its body. */
#define MMDS_REQUEST_MAX (4 * KIB)

struct mmds_answer {
    char *text; /* from malloc */
    size_t size;
    bool is_last; /* whether the connection closes after this answer */
};

/* Answers the first request in `input`, and returns that request's size. If the request is
 * incomplete and still below the size limit, it returns 0 and gives no answer. */
size_t mmds_answer(struct mmds *mmds, const char *input, size_t size, struct mmds_answer *answer);

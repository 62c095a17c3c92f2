/* The metadata service's HTTP. */
#pragma once

#include "vmm/mmds/mmds.h"

/* With its head and its body. */
#define MMDS_REQUEST_MAX (4 * KIB)

struct mmds_answer {
    char *text; /* from malloc */
    size_t size;
    bool is_last; /* of its connection */
};

/* Answers the first request in `input`, and returns its size. Returns 0, with no answer, if it is
 * not all there and there is room for more. */
size_t mmds_answer(struct mmds *mmds, const char *input, size_t size, struct mmds_answer *answer);

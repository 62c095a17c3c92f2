/* Reads a list of strings that each end in a NUL, as frames hold them. */
#pragma once

#include "guest/channel.h"

struct strings {
    char *next, *end;
};

/* Makes a list of the rest of the frame's payload, which must stay valid. */
int strings_open(struct strings *strings, const struct frame *frame, struct error *err);

size_t strings_count(struct strings strings);

/* Removes the first string from the list and returns it. Returns NULL if the list is empty. */
char *strings_next(struct strings *strings);

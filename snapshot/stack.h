/* A raw image under frozen layers under one private top, read as a single image. */
#pragma once

#include "snapshot/top_map.h"

#define STACK_LAYERS_MAX 64
#define STACK_FILES_MAX (STACK_LAYERS_MAX + 2)
#define STACK_ZEROS (-1)

/* Bytes from `start` to `end` lie at those same offsets in one file of the stack. */
struct extent {
    uint64_t start, end;
    int file; /* an index into `files`, or STACK_ZEROS */
};

struct stack {
    uint64_t size;
    int files[STACK_FILES_MAX]; /* the image first; writes go to the last */
    unsigned file_count;
    struct extent *extents; /* all but the top, flattened; they cover the whole size */
    size_t extent_count;
    struct bitmap top;  /* the pages that the top holds; unopened if there is no top */
    struct top_map map; /* not open unless the top has to outlive a crash */
};

/* Each takes `fd` over, even if it fails. They are called in this order. */
int stack_open(struct stack *stack, int fd, struct error *err);
int stack_add_layer(struct stack *stack, int fd, struct error *err);
/* The file must be empty. */
int stack_add_top(struct stack *stack, int fd, struct error *err);

/* In place of stack_open: file 0 is then -1, and stands for whatever lies below the layers. */
int stack_open_blank(struct stack *stack, uint64_t size, struct error *err);

void stack_close(struct stack *stack);

/* The longest extent that starts at `start` and stops by `end`. Needs start < end <= size. */
struct extent stack_locate(const struct stack *stack, uint64_t start, uint64_t end);

/* A write has three steps, so that the caller can move the bytes in its own way:
 * stack_prepare_write, the write to the last file, and stack_commit_write if that succeeded.
 * No other write may be in flight during a prepare for which stack_must_copy is true. */
bool stack_must_copy(const struct stack *stack, uint64_t start, uint64_t end);
/* Copies partly covered pages up to the top. Returns -1 with errno set. */
int stack_prepare_write(struct stack *stack, uint64_t start, uint64_t end);
void stack_commit_write(struct stack *stack, uint64_t start, uint64_t end);

/* Frees the top's whole pages in [start, end), which then read as zeros. They count as written, so
 * they hide the same pages of the layers, and flattening frees those. Needs a top. Returns -1 with
 * errno set. */
int stack_discard(struct stack *stack, uint64_t start, uint64_t end);

/* Writes the top's index, which makes it a layer until its next write. No top, nothing to do. */
int stack_seal_top(struct stack *stack, struct error *err);

/* These three change a stack that is in use, with no write in flight. Each takes its descriptors
 * over, and changes nothing if it fails. */

/* Makes the empty file `map` the top's map, in the place of any other; both files are then durable.
 * With -1, the top has no map from now on. */
int stack_set_map(struct stack *stack, int map, struct error *err);

/* Makes the top a layer, which is from now on read through `reader`, under the empty file `top`.
 * `map` is an empty file for the new top's map, or -1. An old top that had a map is then durable.
 */
int stack_push_top(struct stack *stack, int reader, int top, int map, struct error *err);

/* Puts `merged` in the place of `count` layers from number `first`; the lowest is 0. It must be
 * what layers_flatten made of them. */
int stack_merge(struct stack *stack, unsigned first, unsigned count, int merged, struct error *err);

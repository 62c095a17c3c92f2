/* A stack is a raw image, read-only layers above it, and a private top, all read as one image. */
#pragma once

#include "snapshot/top_map.h"

#define STACK_LAYERS_MAX 64
#define STACK_FILES_MAX (STACK_LAYERS_MAX + 2)
#define STACK_ZEROS (-1)

/* The image's bytes from `start` to `end`, which one file of the stack holds at those offsets. */
struct extent {
    uint64_t start, end;
    int file; /* an index into `files`, or STACK_ZEROS */
};

struct stack {
    uint64_t size;
    int files[STACK_FILES_MAX]; /* the image is first, and writes go to the last file */
    unsigned file_count;
    /* These cover the whole size, and map it to the files below the top. */
    struct extent *extents;
    size_t extent_count;
    struct bitmap top;  /* the pages that the top holds; not open if there is no top */
    struct top_map map; /* open only if the top must survive a crash */
};

/* To build a stack, call stack_open, stack_add_layer for each layer, and then stack_add_top. Each
 * takes ownership of `fd`, even if it fails. */
int stack_open(struct stack *stack, int fd, struct error *err);
int stack_add_layer(struct stack *stack, int fd, struct error *err);
/* Adds the writable top. The file must be empty. */
int stack_add_top(struct stack *stack, int fd, struct error *err);

/* An alternative to stack_open for a stack without an image file. File 0 is then -1, and stands for
 * whatever lies below the layers. */
int stack_open_blank(struct stack *stack, uint64_t size, struct error *err);

void stack_close(struct stack *stack);

/* Returns the longest extent that starts at `start` and does not pass `end`. It requires start <
 * end <= size. */
struct extent stack_locate(const struct stack *stack, uint64_t start, uint64_t end);

/* A write has three steps, so that the caller can do the I/O in its own way: call
 * stack_prepare_write, write to the last file, and call stack_commit_write if that succeeded. If
 * stack_must_copy is true for the range, no other write may be in flight during
 * stack_prepare_write. */
bool stack_must_copy(const struct stack *stack, uint64_t start, uint64_t end);
/* Copies up to the top any page that the write covers in part. Returns -1 with errno set. */
int stack_prepare_write(struct stack *stack, uint64_t start, uint64_t end);
void stack_commit_write(struct stack *stack, uint64_t start, uint64_t end);

/* Frees the top's whole pages in [start, end), which then read as zeros. They count as written, so
 * they hide the same pages in the layers, and flattening frees those. The stack must have a top. On
 * failure, returns -1 with errno set. */
int stack_discard(struct stack *stack, uint64_t start, uint64_t end);

/* Writes the top's index, which makes the top a valid layer until it is next written. It does
 * nothing if the stack has no top. */
int stack_seal_top(struct stack *stack, struct error *err);

/* stack_set_map, stack_push_top and stack_merge change a stack that is in use. No write may be in
 * flight. Each takes ownership of its descriptors, and changes nothing if it fails. */

/* Makes the empty file `map` the top's map, replacing any previous one, and syncs both the top and
 * the map. If `map` is -1, the top no longer has a map. */
int stack_set_map(struct stack *stack, int map, struct error *err);

/* Turns the top into a layer, and makes the empty file `top` the new top. From then on, the stack
 * reads the old top through `reader`. `map` is an empty file for the new top's map, or -1. If the
 * old top had a map, it is durable on return. */
int stack_push_top(struct stack *stack, int reader, int top, int map, struct error *err);

/* Replaces `count` layers with `merged`, starting at layer `first`; the lowest layer is 0. `merged`
 * must be the result of layers_flatten on those layers. */
int stack_merge(struct stack *stack, unsigned first, unsigned count, int merged, struct error *err);

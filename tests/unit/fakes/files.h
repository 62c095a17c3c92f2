/* File and socket helpers for tests. A helper that fails ends the test and does not return. */
#pragma once

#include "snapshot/layer.h"
#include "snapshot/state.h"

#define MUST(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))
_Noreturn void give_up(const char *condition, const char *file, int line);

/* An absolute path. The process that first asks for the folder removes it at its exit. */
const char *scratch_folder(void);

/* Each returns a file that lives in memory. */
int file_holding(const void *data, size_t size);
/* An empty one, to which `name` in `folder` is a link. That keeps a fuzz target off the disk. */
int file_behind_link(int folder, const char *name);
/* A layer with these runs. Their data is that of `image`, or zeros if that is NULL. */
int layer_holding(const uint8_t *image, const struct layer_index *index);
int state_holding(const struct state_writer *writer);

uint64_t length_of(int fd);
/* Replaces bytes of a file. */
void patch(int fd, uint64_t offset, const void *data, size_t size);

/* Passes the records through a state file, and frees the writer. */
struct state_reader state_reread(struct state_writer *writer);

void send_text(int fd, const char *text);
/* What can be read without waiting. The next call overwrites it. */
const char *receive_text(int fd);
/* True if the other end will send no more, and all that it sent has been read. */
bool at_end(int fd);

/* The state file holds everything about a machine except its memory and its disks. docs/formats.md
 * gives the layout. */
#pragma once

#include <stdbool.h>

#include "base/file.h"

#define STATE_VERSION 3
#define STATE_VERSION_OLDEST 2
#define STATE_SIZE_MAX (4 * MIB)

/* A writer collects records in memory. If memory runs out, state_write reports it. */
struct state_writer {
    uint8_t *data;
    size_t size, capacity;
    bool failed;
};

/* Appends a record. `tag` has four characters. */
void state_put(struct state_writer *writer, const char *tag, const void *data, size_t size);
int state_write(const struct state_writer *writer, int fd, struct error *err);
void state_writer_free(struct state_writer *writer);

/* A reader returns the records in the order in which they were written. */
struct state_reader {
    struct blob file;
    size_t position;
    uint32_t version;
};

/* Reads the file and checks its version, length and checksum. A file that can never be used fails
 * with EBADMSG. */
int state_read(struct state_reader *reader, int fd, struct error *err);
void state_reader_free(struct state_reader *reader);

/* Adds the records that `reader` has not yet handed out to an empty writer. */
void state_put_rest(struct state_writer *writer, const struct state_reader *reader);

bool state_next_is(const struct state_reader *reader, const char *tag);

/* Copies out the next record, which must have this tag and exactly this size. */
int state_get(struct state_reader *reader, const char *tag, void *out, size_t size,
              struct error *err);

/* Copies out the next record if it has this tag. Otherwise `out` stays as it is. */
int state_get_optional(struct state_reader *reader, const char *tag, void *out, size_t size,
                       struct error *err);

/* Reads a record of up to `max` items. `*items` points into the reader, 8-byte aligned. */
int state_get_array(struct state_reader *reader, const char *tag, size_t item_size, size_t max,
                    const void **items, size_t *count, struct error *err);

/* Skips records until the next one has this tag, or none is left. */
int state_skip_to(struct state_reader *reader, const char *tag, struct error *err);

/* Fails if records are left. */
int state_expect_end(const struct state_reader *reader, struct error *err);

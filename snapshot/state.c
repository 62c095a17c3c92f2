#include "snapshot/state.h"

#include <errno.h>
#include <string.h>
#include <xxhash.h>

#include "base/io.h"

#define STATE_MAGIC "DAYFLYST"
#define FIRECRACKER_MAGIC "\x64\x86\x84\x19\x10\x07" /* near the start */
#define RECORD_ALIGNMENT 8

struct file_header {
    char magic[8];
    uint32_t version;
    uint32_t size; /* of what follows */
    uint64_t checksum;
};

struct record_header {
    char tag[4];
    uint32_t size;
};

/* From version 3 the checksum covers the version, which one flipped bit could turn into another. */
static uint64_t checksum(const uint8_t *records, size_t size, uint32_t version)
{
    return XXH3_64bits_withSeed(records, size, version < 3 ? 0 : version);
}

void state_put(struct state_writer *writer, const char *tag, const void *data, size_t size)
{
    struct record_header header = {.size = (uint32_t)size};
    size_t total = sizeof header + ALIGN_UP(size, RECORD_ALIGNMENT);

    if (writer->size + total > writer->capacity) {
        size_t capacity = 2 * (writer->size + total);
        uint8_t *grown = realloc(writer->data, capacity);

        if (!grown) {
            writer->failed = true;
            return;
        }
        writer->data = grown;
        writer->capacity = capacity;
    }

    uint8_t *record = memset(writer->data + writer->size, 0, total);
    memcpy(header.tag, tag, sizeof header.tag);
    memcpy(record, &header, sizeof header);
    memcpy(record + sizeof header, data, size);
    writer->size += total;
}

int state_write(const struct state_writer *writer, int fd, struct error *err)
{
    struct file_header header = {
        .magic = STATE_MAGIC,
        .version = STATE_VERSION,
        .size = (uint32_t)writer->size,
        .checksum = checksum(writer->data, writer->size, STATE_VERSION),
    };

    if (writer->failed || sizeof header + writer->size > STATE_SIZE_MAX)
        return error_set(err, ENOMEM, "the machine's state is too large");
    if (io_write(fd, &header, sizeof header) < 0 || io_write(fd, writer->data, writer->size) < 0)
        return error_errno(err, "cannot write the state");
    return 0;
}

void state_writer_free(struct state_writer *writer)
{
    free(writer->data);
    *writer = (struct state_writer){0};
}

static int refuse_foreign_file(const struct blob *file, struct error *err)
{
    if (!memmem(file->data, MIN(file->size, 64), FIRECRACKER_MAGIC, strlen(FIRECRACKER_MAGIC)))
        return error_set(err, EBADMSG, "it is not a Dayfly state file");
    error_record(err, EBADMSG, "state files that Firecracker wrote are not supported");
    return error_hint(err, "boot the guest under Dayfly, and take the snapshot again");
}

static int check_file(struct state_reader *reader, struct error *err)
{
    const struct blob *file = &reader->file;
    struct file_header header;

    if (memcmp(file->data, STATE_MAGIC, MIN(file->size, sizeof header.magic)) != 0)
        return refuse_foreign_file(file, err);
    if (file->size < sizeof header)
        return error_set(err, EBADMSG, "it is cut short: it has only %zu bytes", file->size);
    memcpy(&header, file->data, sizeof header);

    if (header.version > STATE_VERSION) {
        error_record(err, EBADMSG, "it has version %u, newer than this build's %d", header.version,
                     STATE_VERSION);
        return error_hint(err, "restore it with the Dayfly that saved it, or a later one");
    }
    if (header.version < STATE_VERSION_OLDEST)
        return error_set(err, EBADMSG, "it has version %u, which no release wrote", header.version);

    size_t size = file->size - sizeof header;
    if (size < header.size)
        return error_set(err, EBADMSG, "it is cut short: it has %zu of its %zu bytes", file->size,
                         sizeof header + header.size);
    if (size != header.size ||
        checksum(file->data + sizeof header, size, header.version) != header.checksum)
        return error_set(err, EBADMSG, "it is corrupt: its checksum does not match");

    reader->version = header.version;
    reader->position = sizeof header;
    return 0;
}

int state_read(struct state_reader *reader, int fd, struct error *err)
{
    if (file_read_fd(fd, STATE_SIZE_MAX, &reader->file, err) == 0)
        return check_file(reader, err);
    if (err->code == EFBIG)
        return error_set(err, EBADMSG,
                         "it is not a Dayfly state file: it is too large, past the limit of %d MiB",
                         (int)(STATE_SIZE_MAX / MIB));
    return -1;
}

void state_reader_free(struct state_reader *reader)
{
    blob_free(&reader->file);
}

void state_put_rest(struct state_writer *writer, const struct state_reader *reader)
{
    size_t size = reader->file.size - reader->position;

    writer->failed = !(writer->data = malloc(MAX(size, 1)));
    if (writer->data) {
        memcpy(writer->data, reader->file.data + reader->position, size);
        writer->size = writer->capacity = size;
    }
}

bool state_next_is(const struct state_reader *reader, const char *tag)
{
    return reader->file.size - reader->position >= sizeof(struct record_header) &&
           memcmp(reader->file.data + reader->position, tag, 4) == 0;
}

static int refuse_record(const char *tag, const char *fault, struct error *err)
{
    return error_set(err, EBADMSG, "the state is corrupt: its %.4s record %s", tag, fault);
}

int state_get_array(struct state_reader *reader, const char *tag, size_t item_size, size_t max,
                    const void **items, size_t *count, struct error *err)
{
    struct record_header header;

    if (!state_next_is(reader, tag))
        return refuse_record(tag, "is missing", err);
    memcpy(&header, reader->file.data + reader->position, sizeof header);

    size_t start = reader->position + sizeof header;
    size_t padded = ALIGN_UP((size_t)header.size, RECORD_ALIGNMENT);
    if (padded > reader->file.size - start || header.size % item_size != 0 ||
        header.size / item_size > max)
        return refuse_record(tag, "has the wrong size", err);

    *items = reader->file.data + start;
    *count = header.size / item_size;
    reader->position = start + padded;
    return 0;
}

int state_get(struct state_reader *reader, const char *tag, void *out, size_t size,
              struct error *err)
{
    const void *item;
    size_t count;

    TRY(state_get_array(reader, tag, size, 1, &item, &count, err));
    if (count == 0)
        return refuse_record(tag, "is empty", err);
    memcpy(out, item, size);
    return 0;
}

int state_get_optional(struct state_reader *reader, const char *tag, void *out, size_t size,
                       struct error *err)
{
    return state_next_is(reader, tag) ? state_get(reader, tag, out, size, err) : 0;
}

int state_skip_to(struct state_reader *reader, const char *tag, struct error *err)
{
    while (reader->file.size - reader->position >= sizeof(struct record_header) &&
           !state_next_is(reader, tag)) {
        const char *other = (const char *)reader->file.data + reader->position;

        TRY(state_get_array(reader, other, 1, STATE_SIZE_MAX, &(const void *){NULL}, &(size_t){0},
                            err));
    }
    return 0;
}

int state_expect_end(const struct state_reader *reader, struct error *err)
{
    if (reader->position != reader->file.size)
        return error_set(err, EBADMSG, "the state is corrupt: it has records to spare");
    return 0;
}

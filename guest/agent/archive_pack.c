/* Writes GNU's tar format, which takes any bytes in a name, and any size. libarchive's writer
 * cannot be linked statically without those of all its other formats. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <tar.h>

#include "base/clock.h"
#include "base/text.h"
#include "guest/agent/archive.h"
#include "guest/tree.h"

#define BLOCK 512
#define LONG_NAME 'L'
#define LONG_TARGET 'K'

struct header {
    char name[100], mode[8], uid[8], gid[8], size[12], modified[12], checksum[8], type;
    char target[100], magic[8], unused[247];
};

struct packer {
    struct channel *tree, *archive;
    char path[PATH_MAX], target[PATH_MAX];
    size_t buffered;
    char buffer[FRAME_MAX];
};

static const char zeros[2 * BLOCK];

static int flush(struct packer *packer, struct error *err)
{
    size_t size = packer->buffered;

    packer->buffered = 0;
    return size ? channel_send(packer->archive, FRAME_DATA, packer->buffer, size, NULL, 0, err) : 0;
}

static int put(struct packer *packer, const void *data, size_t size, struct error *err)
{
    if (size > sizeof packer->buffer - packer->buffered)
        TRY(flush(packer, err));
    memcpy(packer->buffer + packer->buffered, data, size);
    packer->buffered += size;
    return 0;
}

static int pad(struct packer *packer, uint64_t size, struct error *err)
{
    return put(packer, zeros, ALIGN_UP(size, BLOCK) - size, err);
}

/* A number that is too large for octal is written in base 256, which the field's top bit marks. */
static void set_number(char *field, size_t width, uint64_t number)
{
    if (text_format(field, width, "%0*" PRIo64, (int)width - 1, number))
        return;
    for (size_t i = width - 1; i > 0; i--, number >>= 8)
        field[i] = (char)number;
    field[0] = (char)0x80;
}

static int put_header(struct packer *packer, char type, const char *name, const char *target,
                      struct entry entry, struct error *err)
{
    struct header header = {.uid = "0000000", .gid = "0000000", .type = type, .magic = "ustar  "};
    uint64_t sum = 0;

    memcpy(header.name, name, strnlen(name, sizeof header.name));
    memcpy(header.target, target, strnlen(target, sizeof header.target));
    set_number(header.mode, sizeof header.mode, entry.mode & ACCESSPERMS);
    set_number(header.size, sizeof header.size, entry.size);
    set_number(header.modified, sizeof header.modified,
               (uint64_t)MAX(entry.modified_ns / NS_PER_SECOND, 0));
    memset(header.checksum, ' ', sizeof header.checksum);
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const uint8_t *)&header)[i];
    set_number(header.checksum, sizeof header.checksum - 1, sum);
    return put(packer, &header, sizeof header, err);
}

/* A text that does not fit into a header goes before it, as an entry of its own. */
static int put_if_long(struct packer *packer, char type, const char *text, struct error *err)
{
    size_t size = strlen(text) + 1;

    if (size <= sizeof(struct header){0}.name)
        return 0;
    TRY(put_header(packer, type, "././@LongLink", "", (struct entry){size}, err));
    TRY(put(packer, text, size, err));
    return pad(packer, size, err);
}

static int put_entry(struct packer *packer, char type, const char *target, struct entry entry,
                     struct error *err)
{
    entry.size = type == REGTYPE ? entry.size : 0;
    TRY(put_if_long(packer, LONG_NAME, packer->path, err));
    TRY(put_if_long(packer, LONG_TARGET, target, err));
    return put_header(packer, type, packer->path, target, entry, err);
}

/* The header has fixed the size, so what has been appended since is left out. */
static int pack_file(struct packer *packer, struct entry entry, struct error *err)
{
    uint64_t left = entry.size;

    TRY(put_entry(packer, REGTYPE, "", entry, err));
    for (struct frame frame;; left -= MIN(frame.size, left)) {
        TRY(channel_receive(packer->tree, &frame, err));
        if (frame.type == FRAME_END)
            break;
        TRY(put(packer, frame.data, MIN(frame.size, left), err));
    }
    if (left > 0)
        return error_set(err, EAGAIN, "%s shrank while it was read", packer->path);
    return pad(packer, entry.size, err);
}

static int pack_link(struct packer *packer, struct entry entry, struct error *err)
{
    struct frame frame;

    TRY(channel_expect(packer->tree, FRAME_DATA, &frame, err));
    text_copy(packer->target, sizeof packer->target, (const char *)frame.data);
    TRY(put_entry(packer, SYMTYPE, packer->target, entry, err));
    return channel_expect(packer->tree, FRAME_END, &frame, err);
}

/* Packs the entry that `frame` begins, with all that is in it. */
static int pack_entry(struct packer *packer, struct frame *frame, struct error *err)
{
    size_t length = strlen(packer->path);
    struct entry entry;
    const char *name = entry_read(frame, &entry, err);

    if (!name)
        return -1;
    if (!text_append(packer->path, sizeof packer->path, "%s%s",
                     S_ISDIR(entry.mode) && length == 0 ? "." : name,
                     S_ISDIR(entry.mode) ? "/" : ""))
        return error_set(err, ENAMETOOLONG, "a path is too long: %.200s", packer->path);
    if (S_ISDIR(entry.mode)) {
        TRY(put_entry(packer, DIRTYPE, "", entry, err));
        for (;;) {
            TRY(channel_receive(packer->tree, frame, err));
            if (frame->type == FRAME_END)
                break;
            TRY(pack_entry(packer, frame, err));
        }
    } else {
        TRY((S_ISLNK(entry.mode) ? pack_link : pack_file)(packer, entry, err));
    }
    packer->path[length] = '\0';
    return 0;
}

int archive_pack(struct channel *tree, struct channel *archive, struct error *err)
{
    AUTO_FREE struct packer *packer = calloc(1, sizeof *packer);
    struct frame frame;

    if (!packer)
        return error_errno(err, "the guest cannot make an archive");
    packer->tree = tree;
    packer->archive = archive;
    TRY(channel_receive(tree, &frame, err));
    TRY(pack_entry(packer, &frame, err));
    TRY(put(packer, zeros, sizeof zeros, err));
    TRY(flush(packer, err));
    return channel_send_empty(archive, FRAME_END, err);
}

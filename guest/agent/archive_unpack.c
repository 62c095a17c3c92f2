#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "guest/agent/archive.h"
#include "guest/tree.h"

#define FOLDER_MODE 0755

struct unpacker {
    struct channel *archive, *tree;
    struct archive *reader;
    bool has_ended, was_cut; /* the archive's frames have ended, or have failed with `cause` */
    struct error cause;
    /* The directory that is open in the tree, from the top. It is empty or ends in a slash. */
    char folder[PATH_MAX];
    char path[PATH_MAX]; /* the current entry's, in its plain form */
    char data[FRAME_MAX];
};

static la_ssize_t next_piece(struct archive *reader, void *context, const void **data)
{
    struct unpacker *unpacker = context;
    struct frame frame = {0};

    (void)reader;
    while (!unpacker->has_ended && !unpacker->was_cut && frame.size == 0) {
        unpacker->was_cut = channel_receive(unpacker->archive, &frame, &unpacker->cause) < 0 ||
                            (frame.type != FRAME_DATA && frame.type != FRAME_END &&
                             frame_refuse(&frame, &unpacker->cause) < 0);
        unpacker->has_ended = frame.type == FRAME_END;
    }
    *data = frame.data;
    return unpacker->was_cut ? ARCHIVE_FATAL : unpacker->has_ended ? 0 : (la_ssize_t)frame.size;
}

static int refuse_archive(const struct unpacker *unpacker, struct error *err)
{
    if (!unpacker->was_cut)
        return error_set(err, EINVAL, "this is no whole, uncompressed tar archive: %s",
                         archive_error_string(unpacker->reader) ?: "it is damaged");
    *err = unpacker->cause;
    return -1;
}

/* Drops the empty and the "." components of a path. The top itself becomes empty. */
static int make_plain(char plain[PATH_MAX], const char *path, struct error *err)
{
    size_t used = 0;

    if (!path || path[0] == '/' || strlen(path) >= PATH_MAX - 1)
        return error_set(err, EINVAL, "the archive's path %.200s is absolute or too long",
                         path ?: "");
    for (const char *name = path; *name; name += strspn(name, "/")) {
        size_t length = strcspn(name, "/");

        if (length == 2 && text_after(name, ".."))
            return error_set(err, EINVAL, "the archive's path %.200s has \"..\"", path);
        if (length > NAME_MAX)
            return error_set(err, ENAMETOOLONG, "a name in the archive is too long: %.200s", name);
        if (length > 1 || name[0] != '.') {
            memcpy(plain + used, name, length);
            used += length;
            plain[used++] = '/';
        }
        name += length;
    }
    plain[used - (used > 0)] = '\0';
    return 0;
}

static int send_entry(struct unpacker *unpacker, const char *name, struct archive_entry *entry,
                      struct error *err)
{
    struct stat info = {.st_mode = S_IFDIR | FOLDER_MODE,
                        .st_mtim = clock_timespec(clock_ns(CLOCK_REALTIME))};

    return entry_send(unpacker->tree, name, entry ? archive_entry_stat(entry) : &info, err);
}

static int leave_folder(struct unpacker *unpacker, struct error *err)
{
    size_t length = strlen(unpacker->folder) - 1;

    while (length > 0 && unpacker->folder[length - 1] != '/')
        length--;
    unpacker->folder[length] = '\0';
    return channel_send_empty(unpacker->tree, FRAME_END, err);
}

/* An archive's entries may come in any order. This closes and opens directories until the entry's
 * parent is the open one, and returns the entry's name. Returns NULL on failure. */
static const char *enter_parent(struct unpacker *unpacker, struct error *err)
{
    const char *rest;

    while (!(rest = text_after(unpacker->path, unpacker->folder))) {
        if (leave_folder(unpacker, err) < 0)
            return NULL;
    }
    for (const char *slash; (slash = strchr(rest, '/')); rest = slash + 1) {
        char name[NAME_MAX + 1];

        text_format(name, sizeof name, "%.*s", (int)(slash - rest), rest);
        text_append(unpacker->folder, sizeof unpacker->folder, "%s/", name);
        if (send_entry(unpacker, name, NULL, err) < 0)
            return NULL;
    }
    return rest;
}

static int send_contents(struct unpacker *unpacker, struct error *err)
{
    la_ssize_t size;

    while ((size = archive_read_data(unpacker->reader, unpacker->data, FRAME_MAX)) > 0)
        TRY(channel_send(unpacker->tree, FRAME_DATA, unpacker->data, (size_t)size, NULL, 0, err));
    return size < 0 ? refuse_archive(unpacker, err) : 0;
}

/* Sockets, pipes and devices are skipped, as in any copy. */
static int unpack_entry(struct unpacker *unpacker, struct archive_entry *entry, struct error *err)
{
    const char *target = archive_entry_symlink(entry) ?: "";
    mode_t type = archive_entry_filetype(entry);

    if (archive_entry_hardlink(entry))
        return error_set(err, EINVAL,
                         "the archive's %.200s is a hard link; pack it with --hard-dereference",
                         unpacker->path);
    if (!unpacker->path[0] || (!S_ISDIR(type) && !S_ISREG(type) && !S_ISLNK(type)))
        return 0;

    const char *name = enter_parent(unpacker, err);
    TRY(name ? send_entry(unpacker, name, entry, err) : -1);
    if (S_ISDIR(type)) {
        text_append(unpacker->folder, sizeof unpacker->folder, "%s/", name);
        return 0;
    }
    TRY(S_ISLNK(type) ? channel_send(unpacker->tree, FRAME_DATA, target, strnlen(target, PATH_MAX),
                                     NULL, 0, err)
                      : send_contents(unpacker, err));
    return channel_send_empty(unpacker->tree, FRAME_END, err);
}

/* Returns 1 for an entry, and 0 at the archive's end. libarchive warns of a name that it cannot
 * convert to the C locale, but it then gives the name's own bytes, which are what we want. */
static int next_entry(struct unpacker *unpacker, struct archive_entry **entry, struct error *err)
{
    int result = archive_read_next_header(unpacker->reader, entry);

    if (result == ARCHIVE_EOF)
        return 0;
    if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
        return refuse_archive(unpacker, err);
    return make_plain(unpacker->path, archive_entry_pathname(*entry), err) < 0 ? -1 : 1;
}

static int unpack_all(struct unpacker *unpacker, const char *name, struct error *err)
{
    struct archive_entry *entry = NULL;

    if (archive_read_support_format_tar(unpacker->reader) != ARCHIVE_OK ||
        archive_read_open(unpacker->reader, unpacker, NULL, next_piece, NULL) != ARCHIVE_OK)
        return refuse_archive(unpacker, err);

    int more = next_entry(unpacker, &entry, err);
    bool is_top = more > 0 && !unpacker->path[0] && S_ISDIR(archive_entry_filetype(entry));
    TRY(more < 0 ? -1 : send_entry(unpacker, name, is_top ? entry : NULL, err));
    for (; more > 0; more = next_entry(unpacker, &entry, err))
        TRY(unpack_entry(unpacker, entry, err));
    TRY(more);

    /* An archive is usually padded after its end. */
    for (const void *padding; !unpacker->has_ended;)
        TRY(next_piece(NULL, unpacker, &padding) < 0 ? refuse_archive(unpacker, err) : 0);
    while (unpacker->folder[0])
        TRY(leave_folder(unpacker, err));
    return channel_send_empty(unpacker->tree, FRAME_END, err);
}

int archive_unpack(struct channel *archive, struct channel *tree, const char *name,
                   struct error *err)
{
    AUTO_FREE struct unpacker *unpacker = calloc(1, sizeof *unpacker);

    if (!unpacker || !(unpacker->reader = archive_read_new()))
        return error_errno(err, "the guest cannot read an archive");
    unpacker->archive = archive;
    unpacker->tree = tree;

    int result = unpack_all(unpacker, name, err);
    archive_read_free(unpacker->reader);
    return result;
}

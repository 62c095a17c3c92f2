#include "snapshot/digest.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <xxhash.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "snapshot/image.h"

#define ATTRIBUTE "user.dayfly.digest"
#define CHUNK_SIZE (256 * KIB)

struct note {
    struct {
        uint64_t inode, size;
        struct timespec modified;
    } of;
    uint64_t sum;
};

static int add_up(int fd, uint64_t size, uint64_t *sum, struct error *err)
{
    AUTO_FREE uint8_t *chunk = malloc(CHUNK_SIZE);

    *sum = size;
    for (uint64_t at = 0, hole = 0; at < hole || file_find_data(fd, size, &at, &hole);) {
        at = ALIGN_DOWN(at, PAGE_BYTES);

        uint64_t end = MIN(ALIGN_UP(hole, PAGE_BYTES), at + CHUNK_SIZE);
        size_t length = MIN(end, size) - at;
        if (!chunk || io_pread(fd, chunk, length, at) < 0)
            return error_errno(err, "cannot read it");
        memset(chunk + length, 0, end - at - length);
        for (const uint8_t *page = chunk; at < end; at += PAGE_BYTES, page += PAGE_BYTES)
            *sum += page_is_zero(page) ? 0 : XXH3_64bits_withSeed(page, PAGE_BYTES, at);
    }
    return 0;
}

int digest_file(int fd, struct digest *digest, struct error *err)
{
    struct note kept;
    struct stat info;

    if (fstat(fd, &info) < 0)
        return error_errno(err, "cannot examine it");

    struct note now = {{info.st_ino, (uint64_t)info.st_size, info.st_mtim}};
    if (fgetxattr(fd, ATTRIBUTE, &kept, sizeof kept) == sizeof kept &&
        memcmp(&kept.of, &now.of, sizeof now.of) == 0) {
        now.sum = kept.sum;
    } else {
        TRY(add_up(fd, now.of.size, &now.sum, err));
        fsetxattr(fd, ATTRIBUTE, &now, sizeof now, 0);
    }
    text_format(digest->text, sizeof digest->text, "%016" PRIx64, now.sum);
    return 0;
}

#include "snapshot/digest.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/text.h"
#include "snapshot/image.h"
#include "snapshot/note.h"

#define ATTRIBUTE "user.dayfly.digest"

static int add_page(void *sum, const uint8_t *page, uint64_t offset, struct error *err)
{
    (void)err;
    *(uint64_t *)sum += XXH3_64bits_withSeed(page, PAGE_BYTES, offset);
    return 0;
}

int digest_file(int fd, struct digest *digest, struct error *err)
{
    uint64_t sum;

    if (!note_read(fd, ATTRIBUTE, &sum, sizeof sum)) {
        TRY(file_size(fd, &sum, err));
        TRY(image_visit_pages(fd, sum, add_page, &sum, err));
        note_write(fd, ATTRIBUTE, &sum, sizeof sum);
    }
    text_format(digest->text, sizeof digest->text, "%016" PRIx64, sum);
    return 0;
}

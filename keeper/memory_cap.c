#include "keeper/memory_cap.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "base/file.h"
#include "base/text.h"
#include "jailer/shortage.h"

#define FILE_SIZE_MAX 64

int memory_cap_read(struct memory_cap *cap, struct error *err)
{
    AUTO(blob_free) struct blob file = {0};
    struct sysinfo host = {0};
    uint64_t mib;

    sysinfo(&host);
    cap->host_bytes = (uint64_t)host.totalram * host.mem_unit;
    cap->cap_bytes = shortage_default_cap(cap->host_bytes);
    if (file_read(AT_FDCWD, MEMORY_CAP_FILE, FILE_SIZE_MAX, &file, err) < 0)
        return err->code == ENOENT ? 0 : -1;

    char *text = (char *)file.data;
    while (file.size > 0 && strchr(" \t\r\n", text[file.size - 1]))
        text[--file.size] = '\0';
    if (text_to_mib(text, &mib) && mib >= SHORTAGE_CAP_MIN / MIB) {
        cap->cap_bytes = mib * MIB;
        return 0;
    }
    text_make_printable(text, file.size);
    error_record(err, EIO, MEMORY_CAP_FILE " must hold a size of %" PRIu64 "M or more, not \"%s\"",
                 SHORTAGE_CAP_MIN / MIB, text);
    return error_hint(err, "write a size such as 48G into it, or remove it for the default cap");
}

#include "sandbox/template/initrd.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/io.h"

static int pad(int out)
{
    off_t position = lseek(out, 0, SEEK_CUR);

    return position < 0 ? -1 : io_write(out, "\0\0\0", (size_t)-position % 4);
}

static int append_file(int out, int in)
{
    ssize_t count;

    while ((count = TEMP_FAILURE_RETRY(sendfile(out, in, NULL, GIB))) > 0)
        continue;
    return count < 0 ? -1 : pad(out);
}

/* The "newc" form of cpio: a magic number, 13 fields of 8 hexadecimal digits, and the name. */
static int append_header(int out, const char *name, unsigned mode, uint64_t size)
{
    TRY(dprintf(out, "070701%08x%08x%016x%08x%08x%08x%032x%08zx%08x%s%c", 1, mode, 0, 1, 0,
                (unsigned)size, 0, strlen(name) + 1, 0, name, '\0'));
    return pad(out);
}

/* The kernel unpacks concatenated archives in order, so the agent's archive is appended to that of
 * the modules. */
int initrd_make(const struct template *template, struct error *err)
{
    AUTO_CLOSE int modules = template_open_file(template, TEMPLATE_MODULES, err);
    TRY(modules);
    AUTO_CLOSE int agent = installed_open(INSTALLED_HELPER("init"), err);
    TRY(agent);
    AUTO_CLOSE int initrd = memfd_create("initrd", MFD_CLOEXEC);
    uint64_t size;

    TRY(file_size(agent, &size, err));
    if (initrd < 0 || append_file(initrd, modules) < 0 ||
        append_header(initrd, "init", S_IFREG | 0755, size) < 0 || append_file(initrd, agent) < 0 ||
        append_header(initrd, "TRAILER!!!", 0, 0) < 0)
        return error_errno(err, "cannot make the initrd");
    return fd_take(&initrd);
}

int boot_files_open(struct fd_list *files, const struct template *template, struct error *err)
{
    TRY(files->fds[files->count++] = template_open_file(template, TEMPLATE_KERNEL, err));
    return files->fds[files->count++] = initrd_make(template, err);
}

#include "vmm/pager.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/userfaultfd.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/socket.h"
#include "base/text.h"
#include "vmm/paths.h"

/* KVM's faults occur in kernel mode. Handling those needs /dev/userfaultfd or a privilege. */
static int create_userfaultfd(struct error *err)
{
    int flags = O_CLOEXEC | O_NONBLOCK;
    AUTO_CLOSE int device = open("/dev/userfaultfd", O_RDWR | O_CLOEXEC);
    int fd = device >= 0 ? ioctl(device, USERFAULTFD_IOC_NEW, flags)
                         : (int)syscall(SYS_userfaultfd, flags);

    if (fd >= 0)
        return fd;
    error_record_errno(err, "cannot create a userfaultfd");
    return error_hint(err, "let this user open /dev/userfaultfd");
}

/* Registers the memory. The pager gets an event for each range that the balloon removes, and fills
 * that range with zeros from then on. */
static int watch_memory(int faults, const struct guest_memory *memory, struct error *err)
{
    struct uffdio_api api = {UFFD_API, UFFD_FEATURE_EVENT_REMOVE};
    struct uffdio_register range = {{(uintptr_t)memory->host, memory->size},
                                    UFFDIO_REGISTER_MODE_MISSING};

    if (ioctl(faults, UFFDIO_API, &api) < 0 || ioctl(faults, UFFDIO_REGISTER, &range) < 0)
        return error_errno(err, "cannot watch memory with a userfaultfd");
    return 0;
}

/* Sends the userfaultfd, with one region that covers the whole image. Despite its name,
 * "page_size_kib" is in bytes. */
static int send_handshake(const struct pager *pager, const struct guest_memory *memory,
                          struct error *err)
{
    uint64_t page = memory_page_size(memory);
    char text[256];

    text_format(text, sizeof text,
                "[{\"base_host_virt_addr\":%" PRIuPTR ",\"size\":%" PRIu64 ",\"offset\":0,"
                "\"page_size\":%" PRIu64 ",\"page_size_kib\":%" PRIu64 "}]",
                (uintptr_t)memory->host, memory->size, page, page);
    if (socket_send(pager->socket, text, strlen(text), &(struct fd_list){{pager->faults}, 1}) < 0)
        return error_errno(err, "cannot send the userfaultfd");
    return 0;
}

int pager_open(struct pager *pager, const char *path, const struct guest_memory *memory,
               struct error *err)
{
    TRY(pager->faults = create_userfaultfd(err));
    TRY(watch_memory(pager->faults, memory, err));
    TRY(pager->socket = path_connect(path, err));
    return send_handshake(pager, memory, err);
}

void pager_close(struct pager *pager)
{
    fd_close(&pager->faults);
    fd_close(&pager->socket);
}

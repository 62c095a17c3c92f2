/* Another process that fills guest memory as it is touched, through a userfaultfd. */
#pragma once

#include "virtio/memory.h"

/* Both stay open. Without a userfaultfd the kernel would fill pages with zeros once the pager had
 * gone, and the pager takes the socket's end for the VMM's. */
struct pager {
    int faults, socket;
};

#define PAGER_INIT \
    {              \
        -1, -1     \
    }

/* Hands blank, untouched memory to the pager that listens at `path`, by Firecracker's handshake. */
int pager_open(struct pager *pager, const char *path, const struct guest_memory *memory,
               struct error *err);
void pager_close(struct pager *pager);

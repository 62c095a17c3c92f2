/* A pager is another process that fills guest memory on demand, through a userfaultfd. */
#pragma once

#include "virtio/memory.h"

/* The VMM keeps both descriptors open. If it closed the userfaultfd, the kernel would fill pages
 * with zeros once the pager had exited. If it closed the socket, the pager would conclude that the
 * VMM had exited. */
struct pager {
    int faults, socket;
};

#define PAGER_INIT \
    {              \
        -1, -1     \
    }

/* Hands the memory to the pager that listens at `path`, using Firecracker's handshake. The memory
 * must be blank and untouched. */
int pager_open(struct pager *pager, const char *path, const struct guest_memory *memory,
               struct error *err);
void pager_close(struct pager *pager);
